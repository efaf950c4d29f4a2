"use client";
import { type RefObject, useEffect, useRef, useState } from "react";
import type { Decision } from "../generated/records.js";
import { own } from "./format.js";
import { offered, type ReviewedClassifier, ReviewQuestion } from "./ReviewQuestion.js";

/** By classifier id, as `Cyclotron.review` takes them. */
export interface ReviewDraft {
  labels: Record<string, string>;
  explanations: Record<string, string>;
}

export const emptyDraft: ReviewDraft = { labels: {}, explanations: {} };

export interface ReviewControlProps {
  classifiers: readonly ReviewedClassifier[];
  decision: Pick<Decision, "decision_id" | "results">;
  onSubmit(review: ReviewDraft): void;
  onSkip?(): void;
  onUndo?(): void;
  /** Give both to keep the draft yourself. */
  draft?: ReviewDraft;
  onDraftChange?(draft: ReviewDraft): void;
  disabled?: boolean;
  submitText?: string;
  /** Whether the shortcuts work anywhere on the page. By default they work while the focus is in the control. */
  pageShortcuts?: boolean;
}

/** Asks for a label, and if the reviewer likes an explanation, for each classifier of one decision. */
export function ReviewControl(props: ReviewControlProps) {
  const root = useRef<HTMLDivElement>(null);
  return (
    <div ref={root} className="cy-review" tabIndex={-1}>
      <Form key={props.decision.decision_id} {...props} root={root} />
    </div>
  );
}

/** Starts afresh for each decision. `root` outlasts it, and keeps the focus from one to the next. */
function Form({
  classifiers,
  decision,
  disabled,
  pageShortcuts,
  root,
  ...props
}: ReviewControlProps & { root: RefObject<HTMLElement | null> }) {
  const leave = () => root.current?.focus({ preventScroll: true });
  const [onSkip, onUndo] = [props.onSkip, props.onUndo].map(
    (action) =>
      action &&
      (() => {
        leave();
        action();
      }),
  );
  const [kept, keep] = useState(emptyDraft);
  const [current, setCurrent] = useState(0);
  const [searches, setSearches] = useState<string[]>([]);
  // The question that E explains: the one just answered, although the digits have moved on to the next.
  const answered = useRef<number | null>(null);
  const draft = props.draft ?? kept;
  const change = (changes: Partial<ReviewDraft>) => {
    keep({ ...draft, ...changes });
    props.onDraftChange?.({ ...draft, ...changes });
  };
  const complete = classifiers.every(({ id, labels }) => labels.includes(draft.labels[id]));
  const within = (index: number, selector: string) =>
    root.current?.querySelectorAll(".cy-question")[index]?.querySelector<HTMLElement>(selector);

  function move(index: number) {
    const next = Math.max(0, Math.min(index, classifiers.length - 1));
    answered.current = null;
    setCurrent(next);
    within(next, ".cy-choices")?.scrollIntoView({ block: "nearest" });
  }

  function choose(index: number, label: string | undefined) {
    if (label === undefined) return;
    change({ labels: { ...draft.labels, [classifiers[index].id]: label } });
    move(index + 1);
    answered.current = index;
  }

  function explain() {
    within(answered.current ?? current, "textarea")?.focus();
    setCurrent(current);
  }

  function agree() {
    const said = classifiers.flatMap(({ id }) => (own(decision.results, id) ? [[id, decision.results[id].label]] : []));
    change({ labels: { ...Object.fromEntries(said), ...draft.labels } });
  }

  function submit() {
    if (!complete) return move(classifiers.findIndex(({ id }) => !own(draft.labels, id)));
    const explained = classifiers.flatMap(({ id }) => {
      const text = own(draft.explanations, id)?.trim();
      return text === undefined ? [] : [[id, text]];
    });
    const labels = classifiers.map(({ id }) => [id, draft.labels[id]]);
    leave();
    props.onSubmit({ labels: Object.fromEntries(labels), explanations: Object.fromEntries(explained) });
  }

  function shortcut({ key, shiftKey, ctrlKey, metaKey, altKey }: KeyboardEvent, target: HTMLElement) {
    const classifier = classifiers[current] ?? classifiers[0];
    const labels = offered(classifier, own(decision.results, classifier.id), searches[current] ?? "");

    if (target.matches("textarea, select, input:not([type=radio]), [contenteditable]")) {
      if (!root.current?.contains(target)) return undefined;
      if (key === "Escape") return leave;
      if (key !== "Enter" || shiftKey) return undefined;
      return () => {
        leave();
        if (target.matches("input")) choose(current, labels[0]);
        else submit();
      };
    }
    if (ctrlKey || metaKey || altKey || (key === "Enter" && target.matches("a, button, summary"))) return undefined;
    if (/^[1-9]$/.test(key)) return () => choose(current, labels[Number(key) - 1]);
    return own<(() => void) | undefined>(
      {
        enter: submit,
        a: agree,
        e: explain,
        j: () => move(current + 1),
        k: () => move(current - 1),
        s: onSkip,
        u: onUndo,
        "/": () => within(current, "[type=search]")?.focus(),
      },
      key.toLowerCase(),
    );
  }

  useEffect(() => {
    const listen = (event: KeyboardEvent) => {
      const target = event.target as HTMLElement;
      const mine = root.current?.contains(target) || (pageShortcuts && !target.closest("[role=dialog], dialog"));
      const action = mine && !disabled && !event.isComposing && shortcut(event, target);
      if (!action) return;
      event.preventDefault();
      // A key that is held down must not skip or undo a run of items.
      if (!event.repeat) action();
    };
    document.addEventListener("keydown", listen);
    return () => document.removeEventListener("keydown", listen);
  });

  const button = (text: string, key: string, action?: () => void) =>
    action && (
      <button type="button" disabled={disabled} aria-keyshortcuts={key} onClick={action}>
        {text} <kbd aria-hidden>{key}</kbd>
      </button>
    );
  return (
    <form
      aria-label="Review"
      onSubmit={(event) => {
        event.preventDefault();
        submit();
      }}
    >
      <fieldset className="cy-questions" disabled={disabled}>
        {classifiers.map((classifier, index) => (
          <ReviewQuestion
            key={classifier.id}
            classifier={classifier}
            result={own(decision.results, classifier.id)}
            label={own(draft.labels, classifier.id)}
            explanation={own(draft.explanations, classifier.id) ?? ""}
            search={searches[index] ?? ""}
            current={index === current}
            onFocus={() => setCurrent(index)}
            onLabel={(label) => choose(index, label)}
            onExplain={(text) => change({ explanations: { ...draft.explanations, [classifier.id]: text } })}
            onSearch={(text) => setSearches(Object.assign([...searches], { [index]: text }))}
          />
        ))}
      </fieldset>
      <div className="cy-actions">
        <button type="submit" disabled={disabled || !complete} aria-keyshortcuts="Enter">
          {props.submitText ?? "Save"} <kbd aria-hidden>↵</kbd>
        </button>
        {button("Agree", "A", agree)}
        {button("Skip", "S", onSkip)}
        {button("Undo", "U", onUndo)}
      </div>
    </form>
  );
}
