import * as Plot from "@observablehq/plot";
import { sum } from "d3-array";
import { Loaded, Tabs } from "../common/controls";
import { Badge, Chart, excerpt, Facts, Table } from "../common/display";
import { count, own, percent } from "../components/format";
import type { Idea, IdeaProposed, IdeasMeasured, Measurements } from "../generated/records";
import { applied, ContextView, versionAt, WithContext } from "./Contexts";
import { type History, histories, isLive, Verdict } from "./Ideas";
import { CycleLink, EventLink } from "./links";
import { words } from "./marks";
import { useBlobs, useDetail, useScope } from "./source";
import { keyOf } from "./trace";

const MEASUREMENTS = 120;
const ITEMS = 50;
const signed = (gain: number) => `${gain > 0 ? "+" : ""}${gain.toFixed(3)}`;

export function IdeaView({ id }: { id: string }) {
  const { trace, cursor } = useScope();
  const ideas = histories(trace, cursor);
  const history = ideas.get(id);
  const query = useBlobs<Idea>(history ? [history.proposed.blob] : []);
  if (!history) return null;
  const { proposed } = history;
  const links = (found: (History | undefined)[]) =>
    found.some(Boolean) &&
    found.map(
      (each) =>
        each && (
          <div key={each.proposed.idea}>
            <EventLink to={each.proposed}>{each.proposed.summary}</EventLink>
          </div>
        ),
    );
  return (
    <Loaded query={query}>
      {([idea]) => (
        <>
          <Facts
            facts={{
              Idea: `${proposed.stage}, by “${proposed.operator}”, in cycle ${count(proposed.position)}`,
              Rationale: idea.rationale,
              Parents: links(proposed.parents.map((parent) => ideas.get(parent))),
              Children: links([...ideas.values()].filter((other) => other.proposed.parents.includes(id))),
            }}
          />
          <Tabs
            label="Idea"
            tabs={{
              Evidence: <Evidence history={history} />,
              Change: (
                <WithContext version={versionAt(trace, keyOf(proposed))}>
                  {(context) => <ContextView before={context} after={applied(idea.change, context)} />}
                </WithContext>
              ),
              "Written from": (
                <>
                  <RoundExchanges of={proposed} />
                  <Citations idea={proposed} />
                </>
              ),
            }}
          />
        </>
      )}
    </Loaded>
  );
}

/** The optimizer's calls in the round that gave an event. A classifier runs one round at a time. */
export function RoundExchanges({ of }: { of: { seq: number } }) {
  const { trace, cursor } = useScope();
  const earlier = trace.marksUntil(cursor).filter((mark) => mark.seq < of.seq);
  const round = earlier.findLast((mark) => mark.type === "job_started" && mark.kind === "round");
  return earlier.map(
    (mark) =>
      mark.type === "optimizer_exchange" &&
      round &&
      mark.seq > round.seq && (
        <p key={mark.seq}>
          <EventLink to={mark}>Optimizer exchange: {mark.purpose}</EventLink>
        </p>
      ),
  );
}

export function Citations({ idea }: { idea: IdeaProposed }) {
  return (
    <Loaded query={useDetail(idea.seq)}>
      {({ citations }) =>
        citations.length ? (
          <ul className="stack tight citations">
            {citations
              .toSorted((a, b) => Number(!a.explanation) - Number(!b.explanation))
              .map((cited) => (
                <li key={cited.item_id}>
                  {cited.explanation && <blockquote>{cited.explanation}</blockquote>}
                  <p className="muted small">
                    <Badge>{cited.label ?? "no label"}</Badge>{" "}
                    <CycleLink position={cited.position}>{cited.item_id}</CycleLink> {excerpt(cited.values, 110)}
                  </p>
                </li>
              ))}
          </ul>
        ) : (
          <p className="muted">It cites no item.</p>
        )
      }
    </Loaded>
  );
}

function Evidence({ history }: { history: History }) {
  const { trace, cursor } = useScope();
  const { proposed, verdicts } = history;
  const until = isLive(history) ? Infinity : (verdicts.at(-1)?.seq ?? 0);
  const marks = trace
    .marksUntil(cursor)
    .filter(
      (mark): mark is IdeasMeasured => mark.type === "ideas_measured" && mark.seq > proposed.seq && mark.seq < until,
    );
  const recent = marks.slice(-MEASUREMENTS);
  const query = useBlobs<Measurements>(recent.map((mark) => mark.blob));
  return (
    <>
      <ol className="stack tight">
        {verdicts.map(({ seq, position, verdict, reason, labels, gain, e_value, siblings }) => (
          <li key={seq}>
            <Verdict verdict={verdict} />{" "}
            <span className="muted small">
              {[
                `cycle ${count(position)}`,
                labels != null && count(labels, "label"),
                gain != null && `gain ${signed(gain)}`,
                e_value != null && `e-value ${e_value}`,
              ]
                .filter(Boolean)
                .join(" · ")}
            </span>
            <p>{reason}</p>
            {siblings.map((sibling) => (
              <p key={sibling.classifier} className="muted small">
                {sibling.classifier}: {words(sibling.status)}; {sibling.metric} {percent(sibling.before)} →{" "}
                {percent(sibling.after)} on {count(sibling.labels, "label")}
              </p>
            ))}
          </li>
        ))}
      </ol>
      {recent.length < marks.length && <p className="muted small">From its latest {MEASUREMENTS} measurements.</p>}
      <Loaded query={query}>{(blobs) => <Results idea={proposed.idea} marks={recent} blobs={blobs} />}</Loaded>
    </>
  );
}

function Results({ idea, marks, blobs }: { idea: string; marks: IdeasMeasured[]; blobs: Measurements[] }) {
  const results = new Map<string, { label: string; incumbent: string; said: string; gain: number; phase: string }>();
  const trend: { cycle: number; gain: number }[] = [];
  for (const [index, { items, labels, ideas }] of blobs.entries()) {
    const { phase, position } = marks[index];
    const rows = own(ideas, idea) ?? [];
    for (const [item, incumbent, said, gain] of rows) {
      results.set(items[item][0], {
        label: labels[items[item][1]],
        incumbent: labels[incumbent],
        said: labels[said],
        gain,
        phase,
      });
    }
    if (rows.length && phase === "evidence") {
      trend.push({
        cycle: position,
        gain: sum(results.values(), (result) => (result.phase === phase ? result.gain : 0)),
      });
    }
  }
  if (!results.size) return <p className="muted">It had not been measured.</p>;
  const moved = [...results].filter(([, { label, incumbent, said }]) => (label === said) !== (label === incumbent));
  const fixed = moved.filter(([, { label, said }]) => label === said).length;
  const at = { x: "cycle", y: "gain" };
  return (
    <>
      {trend.length > 1 && (
        <Chart
          label={`The summed gain in Brier score went from ${signed(trend[0].gain)} to ${signed(trend[trend.length - 1].gain)}.`}
          options={{
            height: 160,
            marginTop: 26,
            marginBottom: 34,
            x: { label: "Cycle", ticks: 5, tickFormat: "d" },
            y: { label: "Summed gain in Brier score over the incumbent", grid: true, ticks: 4, nice: true },
            marks: [Plot.ruleY([0]), Plot.line(trend, { ...at, stroke: "var(--accent)", marker: "dot" })],
          }}
        />
      )}
      <p>
        Of {count(results.size, "item")} scored beside the incumbent, it fixed {fixed} and broke {moved.length - fixed}.
      </p>
      <Table
        head={["Item", "Label", "Incumbent", "Idea", "At"]}
        rows={moved.slice(-ITEMS).map(([item, { label, incumbent, said, phase }]) => [
          item,
          label,
          incumbent,
          <Badge key={item} tone={said === label ? "good" : "bad"}>
            {said}
          </Badge>,
          phase,
        ])}
      />
    </>
  );
}
