import { ChevronLeft, ChevronRight, Upload } from "lucide-react";
import { useState } from "react";
import { Action, Drawer, IconButton, Loaded } from "../common/controls";
import { Badge, excerpt, ItemValues, Table } from "../common/display";
import { hrefOf, useRoute } from "../common/route";
import { count } from "../components/format";
import { graphql, upload, useCommand, useRead } from "./api";
import { Card, Check, Choice, Downloads, type Fields, Form, Input, Title, when } from "./forms";
import { valuesOf } from "./run";

const PAGE = 25;
const Lists = graphql(`{ itemLists { id size imports { source at } } cyclotrons { id } }`);
const ListPage = graphql(`query ($id: String!, $start: Int!, $limit: Int!) {
  itemList(id: $id) {
    size
    imports { source at added revised unchanged labels }
    items(start: $start, limit: $limit) { id values labels { id classifier label } }
  }
}`);
const History = graphql(`query ($list: String!, $id: String!) {
  itemList(id: $list) {
    item(id: $id) {
      revisions { revision at values }
      labels { id classifier label explanation at }
      runs { run card { position decision labels { classifier label } } }
    }
  }
  runs { id name }
}`);
const Import =
  graphql(`mutation ($requestId: String!, $itemList: String!, $upload: String!, $cyclotron: String, $arxiv: Boolean!) {
  importItems(requestId: $requestId, itemList: $itemList, upload: $upload, cyclotron: $cyclotron, arxiv: $arxiv) { added }
}`);

export function ItemLists() {
  const [{ list }, go] = useRoute();
  const [importing, setImporting] = useState(false);
  const query = useRead(Lists, {});
  const add = useCommand(Import, () => setImporting(false));

  async function submit({ itemList, cyclotron, arxiv }: Fields, file: File) {
    await add.mutateAsync({
      itemList,
      upload: await upload(file),
      cyclotron: cyclotron || null,
      arxiv: Boolean(arxiv),
    });
    go({ list: itemList });
  }

  return (
    <>
      <Title title={list ?? "Item lists"}>
        <Action className="primary" onClick={() => setImporting(true)}>
          <Upload size={16} /> Import items
        </Action>
      </Title>
      <Loaded query={query}>
        {({ itemLists, cyclotrons }) => (
          <>
            {list ? (
              <Items id={list} />
            ) : (
              <Card>
                <Table
                  head={["List", "Last import", "#Items"]}
                  empty="Import a CSV, TSV, XLSX, Parquet or JSON Lines file to make a list."
                  rows={itemLists.map(({ id, size, imports }) => [
                    <a key={id} href={hrefOf({ page: "items", list: id })}>
                      {id}
                    </a>,
                    imports.slice(-1).map(({ source, at }) => `${source}, ${when(at)}`),
                    count(size),
                  ])}
                />
              </Card>
            )}
            {importing && (
              <Drawer title="Import items" onClose={() => setImporting(false)}>
                <Form submit="Import" onSubmit={submit}>
                  <Input
                    label="List"
                    name="itemList"
                    defaultValue={list}
                    required
                    hint="A new name makes a list. Importing the same items again changes nothing."
                  />
                  <Input label="File" name="file" type="file" required hint="CSV, TSV, XLSX, Parquet or JSON Lines." />
                  <Choice
                    label="Read labels for"
                    name="cyclotron"
                    hint="Columns named like its classifiers are labels, and no model sees them."
                    options={[...cyclotrons.map(({ id }) => id), ["", "no cyclotron"]]}
                  />
                  <Check name="arxiv">The rows are arXiv metadata records</Check>
                </Form>
              </Drawer>
            )}
          </>
        )}
      </Loaded>
    </>
  );
}

function Items({ id }: { id: string }) {
  const [route, go] = useRoute();
  const start = Math.max(Math.trunc(Number(route.start)) || 0, 0);
  return (
    <Loaded query={useRead(ListPage, { id, start, limit: PAGE })}>
      {({ itemList: { size, items, imports } }) => (
        <>
          <Card>
            <div className="row spread">
              <Downloads files={{ CSV: `lists/${id}/items.csv`, "JSON Lines": `lists/${id}/items.jsonl` }} />
              <div className="row">
                <span className="muted">
                  {count(Math.min(start + 1, size))} to {count(start + items.length)} of {count(size)}
                </span>
                <div className="row joined">
                  <IconButton
                    icon={ChevronLeft}
                    label="Previous page"
                    disabled={!start}
                    onClick={() => go({ start: String(Math.max(start - PAGE, 0)) })}
                  />
                  <IconButton
                    icon={ChevronRight}
                    label="Next page"
                    disabled={start + PAGE >= size}
                    onClick={() => go({ start: String(start + PAGE) })}
                  />
                </div>
              </div>
            </div>
            <Table
              head={["Id", "Item", "Labels"]}
              rows={items.map((item) => [
                <a key="id" href={hrefOf({ ...route, item: item.id })}>
                  {item.id}
                </a>,
                excerpt(valuesOf(item), 140),
                <span key="labels" className="row">
                  {item.labels.map((each) => (
                    <Badge key={each.id} tone="accent">
                      {each.classifier}: {each.label}
                    </Badge>
                  ))}
                </span>,
              ])}
            />
          </Card>
          <Card title="Imports">
            <Table
              head={["Source", "When", "#Added", "#Revised", "#Unchanged", "#Labels"]}
              rows={imports
                .toReversed()
                .map((each) => [
                  each.source,
                  when(each.at),
                  ...[each.added, each.revised, each.unchanged, each.labels].map((n) => count(n)),
                ])}
            />
          </Card>
          {route.item && (
            <Drawer title={`Item ${route.item}`} onClose={() => go({ item: undefined })}>
              <ItemHistory list={id} id={route.item} />
            </Drawer>
          )}
        </>
      )}
    </Loaded>
  );
}

function ItemHistory(which: { list: string; id: string }) {
  return (
    <Loaded query={useRead(History, which)}>
      {({ itemList: { item }, runs }) => (
        <>
          {item.revisions.toReversed().map((each, index) => (
            <details key={each.revision} open={!index}>
              <summary>
                Revision {each.revision}, {when(each.at)}
              </summary>
              <ItemValues values={valuesOf(each)} />
            </details>
          ))}
          <h3>Labels stored with it</h3>
          <Table
            head={["Classifier", "Label", "Explanation", "#When"]}
            empty="None."
            rows={item.labels.map(({ classifier, label, explanation, at }) => [
              classifier,
              label ?? "withdrawn",
              explanation,
              when(at),
            ])}
          />
          <h3>In runs</h3>
          <Table
            head={["Run", "Classifier", "Said", "Label"]}
            empty="No run has decided it."
            rows={item.runs.flatMap(({ run, card }) =>
              Object.entries(card.decision.results).map(([classifier, { label }]) => [
                <a key="run" href={hrefOf({ run, view: "trace", classifier, cycle: String(card.position + 1) })}>
                  {runs.find(({ id }) => id === run)?.name}
                </a>,
                classifier,
                label,
                card.labels.find((each) => each.classifier === classifier)?.label,
              ]),
            )}
          />
        </>
      )}
    </Loaded>
  );
}
