import { useQuery } from "@tanstack/react-query";
import { CircleAlert, CircleCheck, CloudUpload } from "lucide-react";
import { useRef, useState } from "react";
import { Action, Problem, Select } from "../common/controls";
import { ItemValues } from "../common/display";
import { hrefOf } from "../common/route";
import { count, own } from "../components/format";
import { emptyDraft, ReviewControl, type ReviewDraft } from "../components/ReviewControl";
import { StatusWidget } from "../components/StatusWidget";
import { Activity } from "./Activity";
import { graphql, request } from "./api";
import { Card } from "./forms";
import { type Labels, type Letter, post, type Receipt, useDraft, useOutbox } from "./outbox";
import { draftKey, draftOf, Reviewed } from "./Reviewed";
import { CardFields, type ItemCard, type Run, valuesOf } from "./run";
import { CeilingLink } from "./Spending";
import { store } from "./stored";

/** The one on show, and enough behind it that the next is there before a label has been acknowledged. */
const AHEAD = 4;
const IDLE_MS = 2000;
const NextItems = graphql(
  `mutation ($run: String!, $count: Int!, $retryFailed: Boolean!) {
  nextItems(run: $run, count: $count, retryFailed: $retryFailed) { done problem { code message } cards { ...CardFields } }
}`,
  [CardFields],
);

interface Props {
  run: Run;
  classifier: string;
  onClassifier(classifier: string): void;
}

export function Labeling({ run, classifier, onClassifier }: Props) {
  const { waiting, receipts } = useOutbox(run.id);
  const retryFailed = useRef(false);
  const queue = useQuery({
    queryKey: ["queue", run.id],
    queryFn: async () => {
      const [askedAt, given] = [Date.now(), { run: run.id, count: AHEAD, retryFailed: retryFailed.current }];
      retryFailed.current = false;
      return { askedAt, ...(await request(NextItems, given)).nextItems };
    },
    refetchInterval: ({ state: { data } }) =>
      data?.problem ? false : data && !data.done && data.cards.length < 2 ? 250 : IDLE_MS,
    gcTime: 0,
  });
  // What was sent counts at once. A queue that was asked for before the server's answer does not know of it yet.
  const askedAt = queue.data?.askedAt ?? 0;
  const unseen = [...receipts.filter(({ at, refusal }) => at > askedAt && !refusal), ...waiting];
  const undoing = unseen.some(({ labels }) => !labels);
  const open = (queue.data?.cards ?? []).filter(
    ({ decision }) => !unseen.findLast((letter) => letter.decision === decision.decision_id)?.labels,
  );
  const { card, gone, moveOn } = useHeldCard(open, (waiting.at(-1) ?? receipts.at(-1))?.requestId, undoing);
  const last = undoable([...receipts.filter(({ refusal }) => !refusal), ...waiting]);
  const problem = queue.data?.problem;

  function undo({ decision, item, labels = [] }: Letter) {
    store(draftKey(run.id, decision), draftOf(labels));
    // Labels that the item had from an earlier edition were not part of this review, and stay.
    const partial = labels.length < run.definition.classifiers.length;
    for (const { classifier } of partial ? labels : [{ classifier: undefined }])
      post({ run: run.id, decision, item, classifier });
  }
  function retry(failed: boolean) {
    retryFailed.current = failed;
    queue.refetch();
  }

  const status = run.statuses.find(({ cyclotron }) => cyclotron.classifier === classifier);
  const trace = (cycle?: number) => hrefOf({ run: run.id, view: "trace", classifier, cycle: cycle?.toString() });
  return (
    <div className="labeling">
      <div className="stack">
        <Problem error={queue.error ?? problem}>
          <CeilingLink run={run.id} problem={problem} />{" "}
          <Action className="link" onClick={() => retry(problem?.code === "AttemptFailed")}>
            {problem?.code === "AttemptFailed" ? "Repeat the attempt, which may have been billed" : "Try again"}
          </Action>
        </Problem>
        <section className="card desk" aria-label="Item to label">
          <div className="row spread">
            <span className="muted">
              {card && (
                <>
                  Item <b data-item>{card.decision.item_id}</b>
                  {run.progress.size > 0 &&
                    ` · ${count(run.progress.size - run.progress.done + run.progress.awaiting)} left`}{" "}
                  · <a href={trace(card.position + 1)}>Why?</a>
                </>
              )}
            </span>
            <SaveState waiting={waiting} receipt={receipts.at(-1)} />
          </div>
          {gone && (
            <p role="alert">
              This item was reviewed elsewhere. <Action onClick={moveOn}>Next item</Action>
            </p>
          )}
          {card ? (
            <Desk run={run} card={card} disabled={undoing || gone} onUndo={last && (() => undo(last))} />
          ) : (
            <div className="empty stack tight">
              <h2>
                {queue.data?.done
                  ? "Nothing is waiting for review"
                  : queue.error || problem
                    ? "No item is ready"
                    : "Deciding the next items…"}
              </h2>
              {queue.data?.done && (
                <p className="muted">
                  {count(run.progress.decisions, "item")} decided. <a href={trace()}>See what was learned.</a>
                </p>
              )}
              {last && !undoing && <Action onClick={() => undo(last)}>Undo {last.item}</Action>}
            </div>
          )}
        </section>
        <p className="muted small keys">
          <kbd>1</kbd>–<kbd>9</kbd> label · <kbd>E</kbd> explain · <kbd>J</kbd> <kbd>K</kbd> next and previous question
          · <kbd>/</kbd> find a label · <kbd>Enter</kbd> save
        </p>
        <Reviewed run={run} />
      </div>
      <div className="stack">
        <Activity run={run} />
        <Card
          title="Status"
          actions={
            run.statuses.length > 1 && (
              <Select
                label="Classifier"
                value={classifier}
                options={run.definition.classifiers.map(({ id }) => id)}
                onChange={onClassifier}
              />
            )
          }
        >
          {status && <StatusWidget status={status} />}
        </Card>
      </div>
    </div>
  );
}

/** Only this person's own act changes the item on show. Otherwise a key meant for one item could label the next. */
function useHeldCard(open: ItemCard[], lastAct: string | undefined, undoing: boolean) {
  const [held, hold] = useState<{ card: ItemCard; lastAct?: string }>();
  const kept = held && held.lastAct === lastAct ? held.card : undefined;
  if (!kept && !undoing && open[0]) hold({ card: open[0], lastAct });
  const current = kept ? open.find(({ decision }) => decision.item_id === kept.decision.item_id) : open[0];
  return { card: current ?? kept, gone: Boolean(kept && !current), moveOn: () => hold(undefined) };
}

/** The latest review from this browser that still stands. Corrections are changed by correcting again. */
function undoable(letters: Letter[]) {
  const standing = new Map<string, Letter>();
  for (const letter of letters) {
    if (!letter.labels) standing.delete(letter.decision);
    else if (letter.draft === draftKey(letter.run, letter.decision)) standing.set(letter.decision, letter);
  }
  return [...standing.values()].at(-1);
}

function Desk({ run, card, disabled, onUndo }: { run: Run; card: ItemCard; disabled: boolean; onUndo?(): void }) {
  const { decision_id: decision, item_id: item } = card.decision;
  const key = draftKey(run.id, decision);
  const asked = run.definition.classifiers.filter(({ id }) => card.awaiting.includes(id));
  const known = card.labels.filter(({ classifier, label }) => label && !card.awaiting.includes(classifier));
  const send = (labels: Labels) => post({ run: run.id, decision, item, labels, draft: key });
  const submit = ({ labels, explanations }: ReviewDraft) =>
    send(asked.map(({ id }) => ({ classifier: id, label: labels[id], explanation: own(explanations, id) || null })));
  return (
    <div className="split">
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: a long item scrolls, and the keyboard must reach it */}
      <article key={decision} className="stack" tabIndex={0}>
        <ItemValues values={valuesOf(card)} first={run.definition.fields ?? []} />
        {known.length > 0 && (
          <p className="muted small">
            Already labelled: {known.map(({ classifier, label }) => `${classifier} is ${label}`).join(", ")}.
          </p>
        )}
      </article>
      <ReviewControl
        classifiers={asked}
        decision={card.decision}
        draft={useDraft(key) ?? emptyDraft}
        onDraftChange={(draft) => store(key, draft)}
        onSubmit={submit}
        onSkip={() => send(asked.map(({ id }) => ({ classifier: id })))}
        onUndo={onUndo}
        disabled={disabled}
        pageShortcuts
      />
    </div>
  );
}

/** Whether the labels are safe. It says nothing of learning, which comes later and may bring nothing. */
function SaveState({ waiting, receipt }: { waiting: Letter[]; receipt?: Receipt }) {
  const what = (letter: Letter) =>
    !letter.labels ? "Undid" : letter.labels.every(({ label }) => !label) ? "Skipped" : "Saved";
  const [tone, Icon, text] = waiting[0]?.trouble
    ? [
        "bad",
        CloudUpload,
        `${count(waiting.length, "review")} not saved yet: kept in this browser, and sent again. ${waiting[0].trouble}`,
      ]
    : waiting.length
      ? ["plain", CloudUpload, "Saving…"]
      : receipt?.refusal
        ? ["bad", CircleAlert, `${receipt.item} was not saved: ${receipt.refusal}`]
        : ["good", CircleCheck, receipt && `${what(receipt)} ${receipt.item}`];
  return (
    <span className={`saved ${tone}`} role="status" aria-label="Saving">
      {text && (
        <>
          <Icon size={15} /> {text}
        </>
      )}
    </span>
  );
}
