import { Loaded } from "../common/controls";
import { Badge, Facts, Table } from "../common/display";
import { hrefOf } from "../common/route";
import { count, percent } from "../components/format";
import { graphql, useRead } from "./api";
import { Card, Title } from "./forms";
import { dollars, Spending } from "./Spending";

const EVERY_MS = 2000;
const SystemQuery = graphql(`{ workspace { live status } runs { id name } }`);
const figure = (value: number | null, digits = 0) =>
  value?.toLocaleString("en", { maximumFractionDigits: digits }) ?? "–";

export function System() {
  const query = useRead(SystemQuery, {}, EVERY_MS);
  return (
    <>
      <Title
        title="System"
        note={query.error ? <Badge tone="bad">Reconnecting…</Badge> : "Actors, budget and cache, as they are now"}
      />
      <Loaded query={query}>
        {({ workspace: { live, status }, runs }) => {
          const cache = status.actors.find(({ role }) => role === "cache");
          const [hits, misses] = [cache?.cache_hits ?? 0, cache?.cache_misses ?? 0];
          const link = (id: string | null) => {
            const run = runs.find((each) => each.id === id);
            return run ? (
              <a key={id} href={hrefOf({ run: run.id })}>
                {run.name}
              </a>
            ) : (
              id
            );
          };
          return (
            <>
              <div className="columns even">
                <Card
                  title="Budget"
                  actions={<Badge tone={live ? "accent" : "plain"}>paid calls are {live ? "allowed" : "off"}</Badge>}
                >
                  {status.workspace ? (
                    <Spending {...status.workspace} />
                  ) : (
                    <p className="muted">Nothing has been spent.</p>
                  )}
                </Card>
                <Card title="Cache">
                  <Facts
                    facts={{ "Hit rate": percent(hits / (hits + misses)), Hits: count(hits), Misses: count(misses) }}
                  />
                  <p className="muted small">
                    Since the cache last started. A hit is an answer that did not have to be asked for again.
                  </p>
                </Card>
              </div>
              <Card title="Actors">
                <Table
                  head={["Role", "Run", "State", "Node", "#Queue", "#Calls/s", "#Latency, ms", "#MB", "#Restarts"]}
                  empty="No actor is running. They start when a run needs them."
                  rows={status.actors.map((actor) => [
                    <span key="role" title={actor.name}>
                      {actor.role}{" "}
                      {actor.role === "wheel" && <span className="muted">{actor.name.split("/").at(-1)}</span>}
                    </span>,
                    link(actor.cyclotron),
                    <span key="state">
                      <Badge tone={actor.state === "running" ? "good" : actor.state === "starting" ? "plain" : "bad"}>
                        {actor.state}
                      </Badge>{" "}
                      {actor.stage}
                    </span>,
                    actor.node,
                    figure(actor.queue),
                    figure(actor.calls_per_second, 1),
                    figure(actor.latency_ms, 1),
                    figure(actor.memory_bytes && actor.memory_bytes / 1e6),
                    actor.restarts,
                  ])}
                />
              </Card>
              <Card title="Hosted runs">
                <Table
                  head={["Run", "State", "Home", "#Requests", "#Requests left", "#Optimizer calls", "#Dollars"]}
                  empty="None."
                  rows={(status.cyclotrons ?? []).map(({ name, state, home, usage, budget_left }) => [
                    link(name),
                    <Badge key="state" tone={state === "awake" ? "good" : state === "asleep" ? "plain" : "bad"}>
                      {state}
                    </Badge>,
                    home,
                    count(usage.requests),
                    figure(budget_left.max_requests),
                    count(usage.optimizer_calls),
                    dollars(usage.dollars),
                  ])}
                />
              </Card>
            </>
          );
        }}
      </Loaded>
    </>
  );
}
