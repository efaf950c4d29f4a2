import { Pause, Play, StepForward } from "lucide-react";
import { useMemo, useState } from "react";
import { Action, Loaded, Problem } from "../common/controls";
import { Badge, Bar } from "../common/display";
import { hrefOf, useRoute } from "../common/route";
import { count, sentence } from "../components/format";
import { TraceExplorer } from "../trace/TraceExplorer";
import { graphql, useCommand, useRead } from "./api";
import { useFollowing } from "./following";
import { Check, Title } from "./forms";
import { Labeling } from "./Labeling";
import { Overview } from "./Overview";
import { StateBadge } from "./Runs";
import { liveSource, type Run, RunQuery } from "./run";

import { CeilingLink } from "./Spending";

const Step = graphql(`mutation ($requestId: String!, $run: String!, $retryFailed: Boolean!) {
  stepReplay(requestId: $requestId, run: $run, retryFailed: $retryFailed) { id }
}`);
const Start = graphql(`mutation ($requestId: String!, $run: String!, $retryFailed: Boolean!) {
  playReplay(requestId: $requestId, run: $run, retryFailed: $retryFailed) { id }
}`);
const Stop = graphql(
  `mutation ($requestId: String!, $run: String!) { pauseReplay(requestId: $requestId, run: $run) { id } }`,
);

export function RunPage() {
  const [{ run: id = "" }] = useRoute();
  // A replay can stop, and a job end, without a new event.
  return <Loaded query={useRead(RunQuery, { id }, 2000)}>{({ run }) => <RunViews run={run} />}</Loaded>;
}

function RunViews({ run }: { run: Run }) {
  const [route, go] = useRoute();
  const connected = useFollowing(run.id, run.progress.events);
  const source = useMemo(() => liveSource(run.id), [run.id]);
  const views = run.kind === "LIVE" ? ["label", "trace", "overview"] : ["trace", "overview"];
  const view = views.find((name) => name === route.view) ?? views[0];
  const classifiers = run.definition.classifiers.map(({ id }) => id);
  const classifier = classifiers.find((name) => name === route.classifier) ?? classifiers[0];
  const chosen = { classifier, onClassifier: (classifier: string) => go({ classifier }) };
  return (
    <>
      <Title
        title={run.name}
        note={
          <>
            <StateBadge run={run} /> <span role="status">{!connected && <Badge tone="bad">Reconnecting…</Badge>}</span>
          </>
        }
      >
        <nav className="segments" aria-label="Run">
          {views.map((name) => (
            <a
              key={name}
              href={hrefOf({ run: run.id, view: name, classifier: route.classifier })}
              aria-current={name === view ? "page" : undefined}
            >
              {sentence(name)}
            </a>
          ))}
        </nav>
      </Title>
      {run.kind === "REPLAY" && <ReplayControls run={run} />}
      {view === "label" && <Labeling run={run} {...chosen} />}
      {view === "trace" && (
        <TraceExplorer
          source={source}
          classifiers={classifiers}
          cycle={Number(route.cycle)}
          event={Number(route.event)}
          {...chosen}
        />
      )}
      {view === "overview" && <Overview run={run} />}
    </>
  );
}

function ReplayControls({ run: { id: run, state, progress, problem } }: { run: Run }) {
  const [step, start, stop] = [useCommand(Step), useCommand(Start), useCommand(Stop)];
  const [retry, setRetry] = useState(false);
  const failed = problem?.code === "AttemptFailed";
  const given = { run, retryFailed: failed && retry };
  const idle = state === "PAUSED" && !step.isPending;
  if (state === "FINISHED") return null;
  return (
    <section className="card stack tight" aria-label="Replay">
      <div className="row">
        {state === "PLAYING" && !step.isPending ? (
          <Action className="primary" onClick={() => stop.mutate({ run })}>
            <Pause size={15} /> Pause the replay
          </Action>
        ) : (
          <Action className="primary" disabled={!idle} onClick={() => start.mutate(given)}>
            <Play size={15} /> Run the replay
          </Action>
        )}
        <Action disabled={!idle} onClick={() => step.mutate(given)}>
          <StepForward size={15} /> One item
        </Action>
        <div className="grow">
          <Bar share={progress.done / progress.size} />
        </div>
        <span className="muted number">
          {count(progress.done)} of {count(progress.size)} replayed
        </span>
      </div>
      <Problem error={step.error ?? start.error ?? stop.error ?? problem}>
        <CeilingLink run={run} problem={problem} />
      </Problem>
      {failed && (
        <Check checked={retry} onChange={(event) => setRetry(event.target.checked)}>
          Repeat the attempt, which may have been billed
        </Check>
      )}
    </section>
  );
}
