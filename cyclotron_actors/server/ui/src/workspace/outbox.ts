import { useQueryClient } from "@tanstack/react-query";
import type { VariablesOf } from "gql.tada";
import { useEffect } from "react";
import type { ReviewDraft } from "../components/ReviewControl";
import { graphql, newId, Refusal, request } from "./api";
import { recall, store, useStored } from "./stored";

const ReviewMutation =
  graphql(`mutation ($requestId: String!, $run: String!, $decision: String!, $labels: [LabelInput!]!) {
  review(requestId: $requestId, run: $run, decision: $decision, labels: $labels) { card { position } }
}`);
const UndoMutation = graphql(`mutation ($requestId: String!, $run: String!, $decision: String!, $classifier: String) {
  undoReview(requestId: $requestId, run: $run, decision: $decision, classifier: $classifier) { position }
}`);

export type Labels = VariablesOf<typeof ReviewMutation>["labels"];

/** A review or an undo on its way. It is kept, with its request id, until the server has answered. */
export interface Letter {
  requestId: string;
  run: string;
  decision: string;
  item: string;
  /** Absent from an undo. */
  labels?: Labels;
  /** What an undo retracts. By default all. */
  classifier?: string;
  /** Where the review's draft is kept. It goes only when the review is saved. */
  draft?: string;
  /** Why the last try had no answer. */
  trouble?: string;
}

export interface Receipt extends Letter {
  at: number;
  refusal?: string;
}

/** With the labels that a correction was begun from. */
export type Draft = ReviewDraft & { expected?: Record<string, string> };

const RETRY_MS = 1000;
const TIMEOUT_MS = 20_000;
const RECEIPTS = 50;

const list = <T>(value: unknown) => (Array.isArray(value) ? (value as T[]) : []);
const letters = () => list<Letter>(recall("outbox"));

export const post = (letter: Omit<Letter, "requestId">) =>
  store("outbox", [...letters(), { ...letter, requestId: newId() }]);

export function useOutbox(run: string) {
  const own = (letter: Letter) => letter.run === run;
  return {
    waiting: list<Letter>(useStored("outbox")).filter(own),
    receipts: list<Receipt>(useStored("receipts")).filter(own),
  };
}

export function useDraft(key: string) {
  const draft = useStored<Draft>(key);
  return draft?.labels && draft.explanations ? draft : undefined;
}

/** Sends the letters in order. The server carries out a request id once, so one can be sent any number of times. */
export function useSender() {
  const client = useQueryClient();
  const token = useStored("token");
  const first = list<Letter>(useStored("outbox"))[0]?.requestId;
  useEffect(() => {
    let wanted = true;
    async function send() {
      const [letter] = letters();
      if (!wanted || !token || !first || letter?.requestId !== first) return;
      const { requestId, run, decision, labels, classifier } = letter;
      let refusal: string | undefined;
      try {
        const [given, signal] = [{ requestId, run, decision }, AbortSignal.timeout(TIMEOUT_MS)];
        await (labels
          ? request(ReviewMutation, { ...given, labels }, signal)
          : request(UndoMutation, { ...given, classifier }, signal));
      } catch (error) {
        const { message } = error as Error;
        if (!(error instanceof Refusal)) {
          store(
            "outbox",
            letters().map((each) => (each.requestId === first ? { ...each, trouble: message } : each)),
          );
          setTimeout(send, RETRY_MS);
          return;
        }
        refusal = message;
      }
      // Another tab may have sent it too.
      if (!letters().some((each) => each.requestId === first)) return;
      const others = letters().filter((each) => each.requestId !== first);
      const same = (each: Letter) => each.run === run && each.decision === decision;
      // Undoing a review that was refused would retract someone else's.
      const rest = refusal && labels ? others.filter((each) => each.labels || !same(each)) : others;
      const undone = rest.some(same);
      if (letter.draft && !refusal && !undone) store(letter.draft, undefined);
      store("receipts", [...list(recall("receipts")), { ...letter, at: Date.now(), refusal }].slice(-RECEIPTS));
      store("outbox", rest);
      client.invalidateQueries({ queryKey: ["queue", run] });
    }
    send();
    return () => {
      wanted = false;
    };
  }, [client, token, first]);
}
