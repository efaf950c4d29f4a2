import { useQuery } from "@tanstack/react-query";
import { Plus } from "lucide-react";
import { useState } from "react";
import { Action, Drawer, Loaded, Problem } from "../common/controls";
import { Badge, Facts, Table } from "../common/display";
import { hrefOf, useRoute } from "../common/route";
import { count } from "../components/format";
import { graphql, request, useCommand, useRead } from "./api";
import { ComparisonResults } from "./ComparisonResults";
import { AuthorityFields, authorityOf, Card, Ceilings, Check, Choice, Form, Title, when } from "./forms";
import { dollars, limitsOf, Spending } from "./Spending";

const ComparisonList = graphql(`{ comparisons { id name at items state } runs { id name } }`);
const ComparisonQuery = graphql(
  `query ($id: String!) {
  comparison(id: $id) { name items state usage report problem { code message } authority { ...AuthorityFields } }
}`,
  [AuthorityFields],
);
const Preflight = graphql(`query ($first: String!, $second: String, $limit: Int!) {
  preflight(first: $first, second: $second, limit: $limit) { fingerprint classifiers items eligible excluded requests maxDollars }
}`);
const Create =
  graphql(`mutation ($requestId: String!, $first: String!, $second: String, $limit: Int!, $fingerprint: String!, $authority: AuthorityInput) {
  createComparison(requestId: $requestId, first: $first, second: $second, limit: $limit, fingerprint: $fingerprint, authority: $authority) { id }
}`);
const Resume =
  graphql(`mutation ($requestId: String!, $id: String!, $authority: AuthorityInput, $retryFailed: Boolean!) {
  resumeComparison(requestId: $requestId, id: $id, authority: $authority, retryFailed: $retryFailed) { id }
}`);

const TONES = { RUNNING: "accent", STOPPED: "bad", FINISHED: "plain" } as const;
const State = ({ state }: { state: keyof typeof TONES }) => <Badge tone={TONES[state]}>{state.toLowerCase()}</Badge>;

export function Comparisons() {
  const [{ comparison }] = useRoute();
  return comparison ? <ComparisonPage id={comparison} /> : <List />;
}

function List() {
  const [creating, setCreating] = useState(false);
  return (
    <>
      <Title title="Comparisons">
        <Action className="primary" onClick={() => setCreating(true)}>
          <Plus size={16} /> New comparison
        </Action>
      </Title>
      <Loaded query={useRead(ComparisonList, {}, 3000)}>
        {({ comparisons, runs }) => (
          <Card>
            <Table
              head={["Comparison", "State", "#Items", "#Started"]}
              empty="Set two runs, or a run's first and last versions, against each other on items that neither has learned from."
              rows={comparisons.map(({ id, name, state, items, at }) => [
                <a key={id} href={hrefOf({ page: "comparisons", comparison: id })}>
                  {name}
                </a>,
                <State key="state" state={state} />,
                count(items),
                when(at),
              ])}
            />
            {creating && (
              <Drawer title="New comparison" onClose={() => setCreating(false)}>
                {runs.length ? <NewComparison runs={runs} /> : <p>There is no run to compare yet.</p>}
              </Drawer>
            )}
          </Card>
        )}
      </Loaded>
    </>
  );
}

function NewComparison({ runs }: { runs: { id: string; name: string }[] }) {
  const [, go] = useRoute();
  const [chosen, choose] = useState({ first: runs[0].id, second: "", limit: "200" });
  const given = { first: chosen.first, second: chosen.second || null, limit: Number(chosen.limit) };
  const preflight = useQuery({ queryKey: ["preflight", given], queryFn: () => request(Preflight, given), gcTime: 0 });
  const create = useCommand(Create, ({ createComparison }) => go({ comparison: createComparison.id }));
  const options = runs.map(({ id, name }) => [id, name] as const);
  const bound = (name: keyof typeof chosen) => ({
    value: chosen[name],
    onChange: (event: { target: { value: string } }) => choose({ ...chosen, [name]: event.target.value }),
  });
  return (
    <>
      <Choice label="First run" options={options} {...bound("first")} />
      <Choice
        label="Second run"
        options={[["", "None: the first run's first version against its last"], ...options]}
        {...bound("second")}
      />
      <Choice label="Items, at most" options={["50", "200", "1000", "10000"]} {...bound("limit")} />
      <Loaded query={preflight}>
        {({ preflight: { fingerprint, items, eligible, classifiers, excluded, requests, maxDollars } }) => (
          <Form
            submit="Approve and compare"
            // A refusal may mean that a run has moved on, and then there is another preflight to approve.
            onSubmit={(fields) =>
              create.mutateAsync(
                { ...given, fingerprint, authority: authorityOf(fields) },
                { onError: () => preflight.refetch() },
              )
            }
          >
            <div className="notice">
              <Facts
                facts={{
                  Items: `${count(items)} of the ${count(eligible)} protected items that they share`,
                  Classifiers: classifiers.join(", "),
                  "Left out": Object.entries(excluded as Record<string, number>)
                    .map(([reason, n]) => `${count(n)}: ${reason}`)
                    .join("\n"),
                  Cost: `${count(requests, "new request")}${maxDollars === null ? ", of unknown price" : maxDollars ? `, at most ${dollars(maxDollars)}` : ", free"}`,
                }}
              />
            </div>
            <Ceilings key={fingerprint} given={{ maxRequests: requests }} optimizer={false} />
          </Form>
        )}
      </Loaded>
    </>
  );
}

function ComparisonPage({ id }: { id: string }) {
  const query = useQuery({
    queryKey: ["read", "comparison", id],
    queryFn: () => request(ComparisonQuery, { id }),
    refetchInterval: ({ state }) => state.data?.comparison.state === "RUNNING" && 500,
  });
  const resume = useCommand(Resume);
  return (
    <Loaded query={query}>
      {({ comparison: { name, items, state, usage, report, problem, authority } }) => (
        <>
          <Title
            title={name}
            note={
              <>
                <State state={state} /> {count(report?.items ?? items, "protected item")}
              </>
            }
          />
          {report ? (
            <ComparisonResults report={report} />
          ) : (
            <div className="columns">
              <Card title="Budget">
                <Spending usage={usage} limits={limitsOf(authority)} />
              </Card>
              {state === "STOPPED" && (
                <Card title="It stopped">
                  <Problem error={problem ?? { message: "The server was restarted." }} />
                  <Form
                    submit="Resume"
                    onSubmit={(fields) =>
                      resume.mutateAsync({ id, authority: authorityOf(fields), retryFailed: "retry" in fields })
                    }
                  >
                    <Ceilings given={authority} optimizer={false} />
                    <Check name="retry">Repeat attempts that failed and may have been billed</Check>
                  </Form>
                </Card>
              )}
            </div>
          )}
        </>
      )}
    </Loaded>
  );
}
