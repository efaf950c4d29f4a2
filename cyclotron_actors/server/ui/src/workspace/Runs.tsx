import type { ResultOf } from "gql.tada";
import { Plus } from "lucide-react";
import { useState } from "react";
import { Action, Drawer, Loaded } from "../common/controls";
import { Badge, Table } from "../common/display";
import { hrefOf, useRoute } from "../common/route";
import { count } from "../components/format";
import { graphql, upload, useCommand, useRead } from "./api";
import { authorityOf, Card, Ceilings, Choice, type Fields, Form, Input, Title, when } from "./forms";

const RunList = graphql(`{
  runs { id name kind state at revision definition problem { message } progress { done size decisions awaiting } }
  cyclotrons { id }
  itemLists { id }
}`);
const CreateRun =
  graphql(`mutation ($requestId: String!, $name: String!, $cyclotron: String!, $itemList: String, $authority: AuthorityInput) {
  run: createRun(requestId: $requestId, name: $name, cyclotron: $cyclotron, itemList: $itemList, authority: $authority) { id }
}`);
const CreateReplay =
  graphql(`mutation ($requestId: String!, $name: String!, $cyclotron: String, $itemList: String, $source: String, $authority: AuthorityInput) {
  run: createReplay(requestId: $requestId, name: $name, cyclotron: $cyclotron, itemList: $itemList, source: $source, authority: $authority) { id }
}`);
const ImportSnapshot = graphql(`mutation ($requestId: String!, $name: String!, $upload: String!) {
  run: importSnapshot(requestId: $requestId, name: $name, upload: $upload) { id }
}`);

export function StateBadge({ run }: { run: { kind: string; state: string; problem: unknown } }) {
  const state = run.problem ? "stopped" : run.kind === "REPLAY" && run.state;
  const active = run.kind === "LIVE" || run.state === "PLAYING";
  return (
    <Badge tone={run.problem ? "bad" : active ? "accent" : "plain"}>
      {(state ? `${run.kind}, ${state}` : run.kind).toLowerCase()}
    </Badge>
  );
}

export function Runs() {
  const [creating, setCreating] = useState(false);
  return (
    <>
      <Title title="Runs">
        <Action className="primary" onClick={() => setCreating(true)}>
          <Plus size={16} /> New run
        </Action>
      </Title>
      <Loaded query={useRead(RunList, {}, 3000)}>
        {(workspace) => (
          <Card>
            {!workspace.runs.length && (
              <p>
                A run is a <a href={hrefOf({ page: "cyclotrons" })}>cyclotron</a> at work on a{" "}
                <a href={hrefOf({ page: "items" })}>list of items</a>. Add one of each, then start a run to label or to
                replay.
              </p>
            )}
            <Table
              head={["Run", "Kind", "Cyclotron", "#Items", "#To review", "#Started"]}
              rows={workspace.runs.map((run) => [
                <a key="name" href={hrefOf({ run: run.id })}>
                  {run.name}
                </a>,
                <StateBadge key="state" run={run} />,
                `${run.definition.id}${run.revision ? `, revision ${run.revision}` : ""}`,
                run.progress.size
                  ? `${count(run.progress.done)} of ${count(run.progress.size)}`
                  : count(run.progress.decisions),
                run.kind === "LIVE" ? count(run.progress.awaiting) : "",
                when(run.at),
              ])}
            />
            {creating && (
              <Drawer title="New run" onClose={() => setCreating(false)}>
                <NewRun {...workspace} />
              </Drawer>
            )}
          </Card>
        )}
      </Loaded>
    </>
  );
}

function NewRun({ runs, cyclotrons, itemLists }: ResultOf<typeof RunList>) {
  const [, go] = useRoute();
  const [kind, setKind] = useState("live");
  const [createRun, createReplay, importSnapshot] = [
    useCommand(CreateRun),
    useCommand(CreateReplay),
    useCommand(ImportSnapshot),
  ];

  async function create({ name, cyclotron, itemList, source, ...fields }: Fields, file: File) {
    const given = { name, cyclotron, itemList: itemList || null, authority: authorityOf(fields) };
    const { run } = await (kind === "snapshot"
      ? importSnapshot.mutateAsync({ name, upload: await upload(file) })
      : kind === "live"
        ? createRun.mutateAsync(given)
        : createReplay.mutateAsync({ ...given, source, cyclotron: cyclotron || null }));
    go({ run: run.id });
  }

  const [names, lists] = [cyclotrons.map(({ id }) => id), itemLists.map(({ id }) => id)];
  return (
    <Form submit="Create the run" onSubmit={create}>
      <Input label="Name" name="name" required maxLength={100} />
      <Choice
        label="Kind"
        value={kind}
        onChange={(event) => setKind(event.target.value)}
        options={[
          ["live", "Label items, and learn as I go"],
          ["list", "Replay a list's labels"],
          ["run", "Replay another run's feedback"],
          ["snapshot", "Import a snapshot"],
        ]}
      />
      {kind === "snapshot" ? (
        <Input label="Snapshot" name="file" type="file" required />
      ) : (
        <>
          {kind === "run" && (
            <Choice
              label="Run to replay"
              name="source"
              required
              options={runs.map(({ id, name }) => [id, name] as const)}
            />
          )}
          <Choice
            key={kind}
            label="Cyclotron"
            name="cyclotron"
            required={kind !== "run"}
            hint="The run freezes its active revision."
            options={kind === "run" ? [["", "That run's own definition"], ...names] : names}
          />
          {kind !== "run" && (
            <Choice
              label="Item list"
              name="itemList"
              options={kind === "live" ? [...lists, ["", "None: an application sends the items"]] : lists}
            />
          )}
          <Ceilings />
        </>
      )}
    </Form>
  );
}
