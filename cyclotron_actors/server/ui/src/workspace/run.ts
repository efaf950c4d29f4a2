import type { ResultOf } from "gql.tada";
import type { TraceSource } from "../trace/source";
import { graphql, request } from "./api";
import { AuthorityFields } from "./forms";

export const RunQuery = graphql(
  `query ($id: String!) {
  run(id: $id) {
    id name kind state at revision definition source statuses activity usage
    itemList { id }
    authority { ...AuthorityFields }
    problem { code message }
    progress { done size decisions events awaiting rejected lastRejection }
  }
}`,
  [AuthorityFields],
);
export type Run = ResultOf<typeof RunQuery>["run"];

export const CardFields = graphql(`fragment CardFields on Card {
  position decision values awaiting labels { classifier label explanation reviewId }
}`);
export type ItemCard = ResultOf<typeof CardFields>;
export const valuesOf = (item: { values: unknown }) => item.values as Record<string, unknown>;

const OutlineQuery = graphql(`query ($id: String!, $classifier: String!, $after: Int!) {
  run(id: $id) { outline(classifier: $classifier, after: $after) }
}`);
const DetailsQuery = graphql(`query ($id: String!, $seq: Int!) { run(id: $id) { details(seqs: [$seq]) } }`);
const BlobQuery = graphql(`query ($id: String!, $name: String!) { run(id: $id) { blob(hash: $name) } }`);

export const liveSource = (id: string): TraceSource => ({
  id,
  outline: async (classifier, after) => (await request(OutlineQuery, { id, classifier, after })).run.outline,
  details: async (seq) => (await request(DetailsQuery, { id, seq })).run.details,
  blob: async (name) => (await request(BlobQuery, { id, name })).run.blob,
});
