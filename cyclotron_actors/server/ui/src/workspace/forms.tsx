import { useMutation } from "@tanstack/react-query";
import type { ResultOf } from "gql.tada";
import { Download } from "lucide-react";
import type { ComponentProps, ReactNode } from "react";
import { Action, Field, type Option, Options, Problem } from "../common/controls";
import { download, graphql } from "./api";

export const when = (seconds: number) =>
  new Date(seconds * 1000).toLocaleString("en", { dateStyle: "medium", timeStyle: "short" });

export function Input({ label, hint, ...input }: { label: string; hint?: string } & ComponentProps<"input">) {
  return (
    <Field label={label} hint={hint}>
      {(id) => <input id={id} {...input} />}
    </Field>
  );
}

export function TextArea({ label, hint, ...area }: { label: string; hint?: string } & ComponentProps<"textarea">) {
  return (
    <Field label={label} hint={hint}>
      {(id) => <textarea id={id} {...area} />}
    </Field>
  );
}

export function Choice({
  label,
  hint,
  options,
  ...select
}: { label: string; hint?: string; options: Option[] } & ComponentProps<"select">) {
  return (
    <Field label={label} hint={hint}>
      {(id) => (
        <select id={id} {...select}>
          <Options options={options} />
        </select>
      )}
    </Field>
  );
}

export function Check({ children, ...input }: ComponentProps<"input">) {
  return (
    <label className="check">
      <input type="checkbox" {...input} /> {children}
    </label>
  );
}

export type Fields = Record<string, string>;

/** Runs `onSubmit` with the named fields, and shows why if it fails. What was typed stays. */
export function Form({
  submit,
  onSubmit,
  children,
}: {
  submit: string;
  onSubmit(fields: Fields, file: File): Promise<unknown>;
  children: ReactNode;
}) {
  const { mutate, error, isPending } = useMutation({
    mutationFn: (data: FormData) => onSubmit(Object.fromEntries(data) as Fields, data.get("file") as File),
  });
  return (
    <form
      className="stack"
      onSubmit={(event) => {
        event.preventDefault();
        mutate(new FormData(event.currentTarget));
      }}
    >
      {children}
      <Problem error={error} />
      <button type="submit" className="primary" disabled={isPending}>
        {submit}
      </button>
    </form>
  );
}

export const AuthorityFields = graphql(`
  fragment AuthorityFields on Authority { confirmLive maxRequests maxOptimizerCalls maxDollars }
`);
export type Authority = ResultOf<typeof AuthorityFields>;

export function Ceilings({ given, optimizer = true }: { given?: Partial<Authority>; optimizer?: boolean }) {
  const number = (name: Exclude<keyof Authority, "confirmLive">, label: string, step = "1") => (
    <Input
      label={label}
      name={name}
      type="number"
      min={0}
      step={step}
      placeholder="no limit"
      defaultValue={given?.[name] ?? ""}
    />
  );
  return (
    <fieldset className="stack tight">
      <legend>Ceilings</legend>
      <div className="fields">
        {number("maxRequests", "Requests")}
        {optimizer && number("maxOptimizerCalls", "Optimizer calls")}
        {number("maxDollars", "Dollars", "any")}
      </div>
      <Check name="confirmLive" defaultChecked={given?.confirmLive}>
        Allow paid calls, up to these ceilings
      </Check>
      <small>
        Ceilings are totals over all attempts. A model that may cost money needs both a ceiling and this consent.
      </small>
    </fieldset>
  );
}

export function authorityOf(fields: Fields): Authority {
  const limit = (name: string) => (fields[name] ? Number(fields[name]) : null);
  return {
    confirmLive: "confirmLive" in fields,
    maxRequests: limit("maxRequests"),
    maxOptimizerCalls: limit("maxOptimizerCalls"),
    maxDollars: limit("maxDollars"),
  };
}

export function Downloads({ files }: { files: Record<string, string> }) {
  const { mutate, error, isPending } = useMutation({ mutationFn: download });
  return (
    <>
      <div className="row">
        {Object.entries(files).map(([name, path]) => (
          <Action key={name} disabled={isPending} onClick={() => mutate(path)}>
            <Download size={15} /> {name}
          </Action>
        ))}
      </div>
      <Problem error={error} />
    </>
  );
}

export function Title({ title, note, children }: { title: string; note?: ReactNode; children?: ReactNode }) {
  return (
    <div className="row spread">
      <title>{`${title} · Cyclotron`}</title>
      <div className="row title">
        <h1>{title}</h1>
        <span className="muted">{note}</span>
      </div>
      <div className="row">{children}</div>
    </div>
  );
}

export function Card({ title, actions, children }: { title?: string; actions?: ReactNode; children: ReactNode }) {
  return (
    <section className="card stack tight">
      {title && (
        <div className="row spread">
          <h2>{title}</h2>
          {actions}
        </div>
      )}
      {children}
    </section>
  );
}
