import * as Dialog from "@radix-ui/react-dialog";
import * as RadixTabs from "@radix-ui/react-tabs";
import type { UseQueryResult } from "@tanstack/react-query";
import { type LucideIcon, X } from "lucide-react";
import { type ComponentProps, type ReactNode, useId } from "react";
import { sentence } from "../components/format";

export function IconButton({
  icon: Icon,
  label,
  ...rest
}: { icon: LucideIcon; label: string } & ComponentProps<"button">) {
  return (
    <button type="button" className="icon" aria-label={label} title={label} {...rest}>
      <Icon size={17} />
    </button>
  );
}

export function Action(props: ComponentProps<"button">) {
  return <button type="button" {...props} />;
}

/** A value, or a value and its text. */
export type Option = string | readonly [string, string];

export const Options = ({ options }: { options: readonly Option[] }) =>
  options.map((option) => {
    const [value, text] = typeof option === "string" ? [option, option] : option;
    return (
      <option key={value} value={value}>
        {text}
      </option>
    );
  });

interface SelectProps {
  label: string;
  value: string;
  options: readonly Option[];
  onChange(value: string): void;
}

export function Select({ label, value, options, onChange }: SelectProps) {
  return (
    <select aria-label={label} value={value} onChange={(event) => onChange(event.target.value)}>
      <Options options={options} />
    </select>
  );
}

export function Field({ label, hint, children }: { label: string; hint?: string; children(id: string): ReactNode }) {
  const id = useId();
  return (
    <div className="field">
      <label htmlFor={id}>{label}</label>
      {children(id)}
      {hint && <small>{hint}</small>}
    </div>
  );
}

export function Tabs({ label, tabs }: { label: string; tabs: Record<string, ReactNode> }) {
  const entries = Object.entries(tabs);
  return (
    <RadixTabs.Root defaultValue="0">
      <RadixTabs.List className="tabs" aria-label={label}>
        {entries.map(([name], index) => (
          <RadixTabs.Trigger key={name} value={String(index)}>
            {name}
          </RadixTabs.Trigger>
        ))}
      </RadixTabs.List>
      {entries.map(([name, content], index) => (
        <RadixTabs.Content key={name} value={String(index)} className="stack tab">
          {content}
        </RadixTabs.Content>
      ))}
    </RadixTabs.Root>
  );
}

export function Drawer({ title, onClose, children }: { title: string; onClose(): void; children: ReactNode }) {
  return (
    <Dialog.Root open onOpenChange={onClose}>
      <Dialog.Portal>
        <Dialog.Overlay className="overlay" />
        <Dialog.Content className="drawer" aria-describedby={undefined}>
          <div className="row spread">
            <Dialog.Title>{title}</Dialog.Title>
            <IconButton icon={X} label="Close" onClick={onClose} />
          </div>
          <div className="stack">{children}</div>
        </Dialog.Content>
      </Dialog.Portal>
    </Dialog.Root>
  );
}

export function Problem({ error, children }: { error?: { message: string } | null; children?: ReactNode }) {
  return error ? (
    <p className="problem" role="alert">
      {sentence(error.message).replace(/\w$/, "$&.")} {children}
    </p>
  ) : null;
}

/** A query's data once it is there. Data that was read before stays when a later read fails. */
export function Loaded<T>({ query, children }: { query: UseQueryResult<T>; children(data: T): ReactNode }) {
  if (query.data !== undefined) return children(query.data);
  if (!query.error)
    return (
      <p className="muted loading" role="status">
        Loading…
      </p>
    );
  return (
    <Problem error={query.error}>
      <Action className="link" onClick={() => query.refetch()}>
        Try again
      </Action>
    </Problem>
  );
}
