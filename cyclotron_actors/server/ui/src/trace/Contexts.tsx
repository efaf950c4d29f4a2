import type { ReactNode } from "react";
import { Loaded } from "../common/controls";
import { excerpt, TextDiff } from "../common/display";
import type { Change, Context, SupportingQuestion } from "../generated/records";
import { useBlobs, useScope } from "./source";
import { changesVersion, type Trace } from "./trace";

export const versionAt = (trace: Trace, cursor: number) =>
  trace.marksUntil(cursor).findLast(changesVersion)?.version ?? 1;

export function WithContext({ version, children }: { version: number; children(context: Context): ReactNode }) {
  const { trace } = useScope();
  const change = trace.marks.filter(changesVersion).find((mark) => mark.version === version);
  const query = useBlobs<Context>(change ? [change.context] : []);
  return <Loaded query={query}>{([context]) => children(context ?? trace.outline.first_context)}</Loaded>;
}

const lines = (texts: string[]) => texts.map((text) => `${text}\n`).join("");
const criteriaOf = (criteria: Record<string, string>) =>
  Object.entries(criteria).map(([label, text]) => `${label}: ${text}`);
const questionOf = ({ name, instructions, labels, criteria }: SupportingQuestion) =>
  [`${name}: ${instructions} (${labels.join(", ")})`, ...criteriaOf(criteria)].join(" · ");

const parts = (context: Context) => ({
  Rubric: context.rubric,
  Criteria: lines(criteriaOf(context.criteria)),
  Examples: lines(
    context.examples.map(({ item_id, label, values }) => `${label} ← ${item_id}: ${excerpt(values, 90)}`),
  ),
  "Supporting questions": lines(context.supporting_questions.map(questionOf)),
  "Date and time": context.current_datetime ? "Questions are told when the item arrived." : "",
});

/** The context that an idea would make, for showing. `Change.apply` in Python makes the real one. */
export function applied(change: Change, context: Context): Context {
  const gone = [...change.remove, ...change.questions.map(({ name }) => name)].map((name) => name.toLowerCase());
  return {
    ...context,
    rubric: change.rubric ?? context.rubric,
    criteria: Object.fromEntries(
      Object.entries({ ...context.criteria, ...change.criteria }).filter(([, text]) => text),
    ),
    examples: change.examples ?? context.examples,
    supporting_questions: [
      ...context.supporting_questions.filter(({ name }) => !gone.includes(name.toLowerCase())),
      ...change.questions,
    ],
    current_datetime: change.current_datetime ?? context.current_datetime,
  };
}

/** With `before`, the parts that differ. Without, all the parts that are there. */
export function ContextView({ before, after }: { before?: Context; after: Context }) {
  const old: Record<string, string> | undefined = before && parts(before);
  const shown = Object.entries(parts(after)).filter(([name, text]) => text !== (old?.[name] ?? ""));
  if (!shown.length)
    return (
      <p className="muted">
        {before ? "The context is the same." : "The context is empty: the model sees the question alone."}
      </p>
    );
  return shown.map(([name, text]) => (
    <div key={name} className="stack tighter">
      <h3>{name}</h3>
      <TextDiff before={old?.[name] ?? text} after={text} lines={name !== "Rubric"} />
    </div>
  ));
}

export function CurrentContext() {
  const { trace, cursor } = useScope();
  const version = versionAt(trace, cursor);
  return (
    <>
      <p className="muted">Version {version} served at the cursor.</p>
      <WithContext version={version}>{(context) => <ContextView after={context} />}</WithContext>
    </>
  );
}
