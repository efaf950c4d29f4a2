import { useState } from "react";
import { Action, Drawer, Loaded } from "../common/controls";
import { Badge, excerpt, ItemValues, Table } from "../common/display";
import { own } from "../components/format";
import { ReviewControl, type ReviewDraft } from "../components/ReviewControl";
import { graphql, useRead } from "./api";
import { Card } from "./forms";
import { type Labels, post, useDraft } from "./outbox";
import { CardFields, type ItemCard, type Run, valuesOf } from "./run";
import { store } from "./stored";

const PAGE = 6;
const ReviewedQuery = graphql(
  `query ($id: String!, $before: Int, $limit: Int!) {
  run(id: $id) { reviewed(before: $before, limit: $limit) { ...CardFields } }
}`,
  [CardFields],
);
const CardQuery = graphql(
  `query ($id: String!, $decision: String!) { run(id: $id) { card(decision: $decision) { ...CardFields } } }`,
  [CardFields],
);

export const draftKey = (run: string, decision: string) => `draft/${run}/${decision}`;

export function draftOf(labels: Labels): ReviewDraft {
  const given = (part: "label" | "explanation") =>
    Object.fromEntries(labels.flatMap((each) => (each[part] ? [[each.classifier, each[part]]] : [])));
  return { labels: given("label"), explanations: given("explanation") };
}

export function Reviewed({ run }: { run: Run }) {
  const [pages, setPages] = useState<number[]>([]);
  const [editing, edit] = useState<string>();
  const query = useRead(ReviewedQuery, { id: run.id, before: pages.at(-1), limit: PAGE });
  const cards = query.data?.run.reviewed ?? [];
  const paging = (
    <div className="row">
      {pages.length > 0 && <Action onClick={() => setPages(pages.slice(0, -1))}>Newer</Action>}
      {cards.length === PAGE && <Action onClick={() => setPages([...pages, cards[PAGE - 1].position])}>Older</Action>}
    </div>
  );
  return (
    <Card title="Reviewed" actions={paging}>
      <Table
        head={["Item", "Labels", "#Change"]}
        empty="Labels appear here, where you can correct them."
        rows={cards.map(({ decision, labels, ...card }) => [
          <span key="item">
            <span className="muted">{decision.item_id}</span> {excerpt(valuesOf(card), 80)}
          </span>,
          <span key="labels" className="row">
            {labels.map(({ classifier, label }) => (
              <Badge key={classifier} tone={label ? "accent" : "plain"}>
                {classifier}: {label ?? "skipped"}
              </Badge>
            ))}
          </span>,
          <Action key="edit" aria-label={`Correct ${decision.item_id}`} onClick={() => edit(decision.decision_id)}>
            Correct
          </Action>,
        ])}
      />
      {editing && <CorrectionDrawer run={run} decision={editing} onClose={() => edit(undefined)} />}
    </Card>
  );
}

function CorrectionDrawer({ run, decision, onClose }: { run: Run; decision: string; onClose(): void }) {
  return (
    <Drawer title="Correct a review" onClose={onClose}>
      <Loaded query={useRead(CardQuery, { id: run.id, decision })}>
        {(found) => <Correction run={run} card={found.run.card} onClose={onClose} />}
      </Loaded>
    </Drawer>
  );
}

function Correction({ run, card, onClose }: { run: Run; card: ItemCard; onClose(): void }) {
  const letter = { run: run.id, decision: card.decision.decision_id, item: card.decision.item_id };
  const key = `correction/${run.id}/${letter.decision}`;
  const expected = Object.fromEntries(card.labels.map(({ classifier, reviewId }) => [classifier, reviewId]));
  const saved = draftOf(card.labels);
  const draft = useDraft(key);
  const outdated = draft && JSON.stringify(draft.expected) !== JSON.stringify(expected);

  function submit({ labels, explanations }: ReviewDraft) {
    const changed = Object.entries(labels)
      .map(([classifier, label]) => ({
        classifier,
        label,
        explanation: own(explanations, classifier),
        expectedReviewId: own(expected, classifier),
      }))
      .filter(
        ({ classifier, label, explanation }) =>
          label !== own(saved.labels, classifier) ||
          (explanation ?? "") !== (own(saved.explanations, classifier) ?? ""),
      );
    if (changed.length) post({ ...letter, labels: changed, draft: key });
    else store(key, undefined);
    onClose();
  }
  function undo() {
    store(draftKey(run.id, letter.decision), saved);
    post(letter);
    onClose();
  }

  return (
    <>
      <ItemValues values={valuesOf(card)} first={run.definition.fields ?? []} />
      {outdated && (
        <p className="problem" role="alert">
          This item's labels have changed since you began to correct them.{" "}
          <Action className="link" onClick={() => store(key, undefined)}>
            Discard the draft and load them
          </Action>
        </p>
      )}
      <ReviewControl
        classifiers={run.definition.classifiers.filter(({ id }) => own(card.decision.results, id))}
        decision={card.decision}
        draft={draft ?? saved}
        onDraftChange={(changed) => store(key, { ...changed, expected })}
        onSubmit={submit}
        onUndo={undo}
        disabled={outdated}
        submitText="Save the correction"
      />
    </>
  );
}
