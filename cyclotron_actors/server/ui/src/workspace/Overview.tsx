import { useState } from "react";
import { Action, Drawer, Loaded, Problem } from "../common/controls";
import { Badge, Facts, Table } from "../common/display";
import { hrefOf } from "../common/route";
import { count, sentence } from "../components/format";
import { StatusWidget } from "../components/StatusWidget";
import { Activity } from "./Activity";
import { graphql, useCommand, useRead } from "./api";
import { authorityOf, Card, Ceilings, Downloads, Form, when } from "./forms";
import type { Run } from "./run";
import { limitsOf, Spending } from "./Spending";

const Authorize = graphql(`mutation ($requestId: String!, $run: String!, $authority: AuthorityInput!) {
  authorizeRun(requestId: $requestId, run: $run, authority: $authority) { id }
}`);
const EditionList = graphql(`query ($id: String!, $cyclotron: String!) {
  run(id: $id) { editions { number summary at position revision } }
  cyclotron(id: $cyclotron) { active { revision } }
}`);
const Revise = graphql(
  `mutation ($requestId: String!, $run: String!) { reviseRun(requestId: $requestId, run: $run) { id } }`,
);
const ActivateEdition = graphql(`mutation ($requestId: String!, $run: String!, $edition: Int!) {
  activateEdition(requestId: $requestId, run: $run, edition: $edition) { id }
}`);

export function Overview({ run }: { run: Run }) {
  const [authorizing, setAuthorizing] = useState(false);
  const authorize = useCommand(Authorize, () => setAuthorizing(false));
  const { definition, progress, authority } = run;
  const file = (name: string) => `runs/${run.id}/${name}`;
  return (
    <>
      <div className="columns even">
        {run.statuses.map((status) => (
          <Card key={status.cyclotron.classifier}>
            <StatusWidget status={status} />
          </Card>
        ))}
      </div>
      <div className="columns even">
        <Card title="Run">
          <Facts
            facts={{
              Cyclotron: run.revision ? (
                <a href={hrefOf({ page: "cyclotrons", cyclotron: definition.id, revision: String(run.revision) })}>
                  {definition.id}, revision {run.revision}
                </a>
              ) : (
                definition.id
              ),
              Model: `${definition.model.provider}, with the optimizer “${definition.optimizer.transport}”`,
              Items: run.itemList && <a href={hrefOf({ page: "items", list: run.itemList.id })}>{run.itemList.id}</a>,
              Replays: run.source && <a href={hrefOf({ run: run.source })}>another run's feedback</a>,
              Decisions: count(progress.decisions),
              "Passed over":
                progress.rejected > 0 && `${count(progress.rejected, "item")}. ${progress.lastRejection ?? ""}`,
              Started: when(run.at),
            }}
          />
          <Downloads
            files={{
              Labels: file("labels.csv"),
              Decisions: file("decisions.jsonl"),
              Trace: file("trace.html"),
              Snapshot: file("snapshot.zip"),
            }}
          />
        </Card>
        <Card
          title="Budget"
          actions={run.kind !== "RECORDED" && <Action onClick={() => setAuthorizing(true)}>Change the ceilings</Action>}
        >
          <Spending usage={run.usage} limits={limitsOf(authority)} />
        </Card>
        <Activity run={run} />
      </div>
      {run.kind === "LIVE" && <Editions run={run} />}
      {authorizing && (
        <Drawer title="Change the ceilings" onClose={() => setAuthorizing(false)}>
          <Form
            submit="Save the ceilings"
            onSubmit={(fields) => authorize.mutateAsync({ run: run.id, authority: authorityOf(fields) })}
          >
            <Ceilings given={authority} />
          </Form>
        </Drawer>
      )}
    </>
  );
}

function Editions({ run }: { run: Run }) {
  const query = useRead(EditionList, { id: run.id, cyclotron: run.definition.id });
  const [revise, activate] = [useCommand(Revise), useCommand(ActivateEdition)];
  const active = query.data?.cyclotron.active.revision;
  return (
    <Card
      title="Editions"
      actions={
        active &&
        active !== run.revision && (
          <Action onClick={() => revise.mutate({ run: run.id })}>
            Move to the cyclotron's active revision, {active}
          </Action>
        )
      }
    >
      <Loaded query={query}>
        {({ run: { editions } }) => (
          <Table
            head={["Edition", "Change", "#Revision", "#From cycle", "#Made", "#State"]}
            rows={editions.toReversed().map(({ number, summary, revision, position, at }, index) => [
              number,
              sentence(summary),
              revision,
              count(position + 1),
              when(at),
              index ? (
                <Action key="use" onClick={() => activate.mutate({ run: run.id, edition: number })}>
                  Return to it
                </Action>
              ) : (
                <Badge key="active" tone="good">
                  active
                </Badge>
              ),
            ])}
          />
        )}
      </Loaded>
      <Problem error={revise.error ?? activate.error} />
    </Card>
  );
}
