import { Tabs } from "../common/controls";
import { Badge, Bar, Code, Facts, ItemValues, Table } from "../common/display";
import { count, own, percent } from "../components/format";
import type { Decided, Exchange, Question, Why } from "../generated/records";
import { WithContext } from "./Contexts";
import { Citations } from "./IdeaView";
import { EventLink } from "./links";
import { useDetail, useScope } from "./source";
import { changesVersion, momentOf, NONE } from "./trace";

const LIKELIEST = 6;

interface Props {
  event: Decided;
  exchange: Exchange;
  questions: Record<string, Question>;
}

export function DecisionView({ event, exchange, questions }: Props) {
  const { trace, cursor } = useScope();
  const { decision } = event;
  const [result, why] = [decision.results[trace.id], exchange.classifiers[trace.id]];
  const [key, raw] = why.asked[0];
  const { labels } = questions[key];
  const row = trace.labelOf(trace.decisionAt(event.position), cursor);
  const given = trace.outline.names[trace.labels.label[row]];
  const final = (label: string) => own(result.probabilities, label) ?? Number(label === result.label);
  return (
    <>
      <ItemValues values={exchange.values} first={exchange.fields} />
      <Facts
        facts={{
          Said: (
            <>
              <b>{result.label}</b>
              {result.confidence != null && `, ${percent(result.confidence)} sure`}
            </>
          ),
          Label:
            row === NONE ? (
              "None at the cursor."
            ) : (
              <>
                <EventLink to={momentOf(trace.labelKeys[row])}>{given}</EventLink>{" "}
                <Badge tone={given === result.label ? "good" : "bad"}>
                  {given === result.label ? "right" : "wrong"}
                </Badge>
                {trace.labels.explained[row] === 1 && <Explanation seq={trace.labels.seq[row]} />}
              </>
            ),
          Item: `${decision.item_id}, ${event.partition}`,
          Review: decision.review.detail,
        }}
      />
      <Tabs
        label="Decision"
        tabs={{
          "Why?": (
            <>
              <Table
                head={["Label", "#Raw", "#Final"]}
                rows={labels
                  .toSorted((a, b) => final(b) - final(a))
                  .slice(0, LIKELIEST)
                  .map((label) => [
                    label,
                    typeof raw === "number"
                      ? labels[raw] === label
                        ? "chosen"
                        : "–"
                      : percent(raw[labels.indexOf(label)]),
                    percent(own(result.probabilities, label)),
                  ])}
              />
              <Reasons event={event} why={why} />
            </>
          ),
          Exchange: <DecisionExchange exchange={exchange} questions={questions} />,
          Record: <Code value={event} />,
        }}
      />
    </>
  );
}

function Explanation({ seq }: { seq: number }) {
  const { trace } = useScope();
  const event = useDetail(seq).data?.event;
  return event?.type === "review" && <blockquote>{own(event.review.explanations, trace.id)}</blockquote>;
}

function Reasons({ event, why }: { event: Decided; why: Why }) {
  const { trace } = useScope();
  const { version } = event.decision.results[trace.id];
  const began = trace.marks.filter(changesVersion).find((mark) => mark.version === version);
  const idea = trace.ideas.get(why.rubric_idea ?? "");
  return (
    <>
      <h3>What weighed most</h3>
      <Weights event={event} why={why} />
      <h3>Version {version}</h3>
      <p>
        {began ? (
          <EventLink to={began}>It began in cycle {count(began.position)}.</EventLink>
        ) : (
          "The definition's own context."
        )}
      </p>
      <WithContext version={version}>
        {({ rubric }) => (rubric ? <p className="diff">{rubric}</p> : <p className="muted">It has no rubric.</p>)}
      </WithContext>
      {idea && (
        <>
          <h3>The explanations behind its rubric</h3>
          <Citations idea={idea} />
        </>
      )}
    </>
  );
}

function Weights({ event, why }: { event: Decided; why: Why }) {
  const { trace, cursor } = useScope();
  const { label } = event.decision.results[trace.id];
  if (!Object.hasOwn(event.raw, trace.id))
    return <p>There was no head, so the decision model's answer served as it was.</p>;
  const last = trace.marksUntil(cursor).find(({ seq }) => seq === why.later_refit);
  const replaced = "A refit replaced the head that decided this, and a version keeps only its last.";
  if (!why.weights) return <p className="muted">The head that decided this is no longer kept.</p>;
  if (why.later_refit && !last) return <p className="muted">{replaced} That one came after the cursor.</p>;
  const most = Math.max(...why.weights.map(([, weight]) => Math.abs(weight)));
  return (
    <>
      <Table
        head={["Feature", `For or against “${label}”`, "#Log-odds"]}
        rows={why.weights.map(([name, weight]) => [
          name,
          <Bar key={name} share={Math.abs(weight) / most} tone={weight > 0 ? "accent" : "bad"} />,
          `${weight > 0 ? "+" : "−"}${Math.abs(weight).toFixed(2)}`,
        ])}
      />
      {last && (
        <p className="muted small">
          {replaced} These are the weights of <EventLink to={last}>that later head</EventLink>, which may have seen this
          item's label.
        </p>
      )}
    </>
  );
}

function DecisionExchange({ exchange, questions }: Omit<Props, "event">) {
  const asked = Object.entries(exchange.classifiers).flatMap(([name, why]) =>
    why.asked.map(([key, answer], index) => ({
      name: index ? `${name}, supporting question ${index}` : name,
      answer,
      ...questions[key],
    })),
  );
  return (
    <>
      <p className="muted small">
        All that {exchange.model || "the model"} saw of the item and each question, and its answers.
      </p>
      <h3>State</h3>
      <Code value={Object.fromEntries(exchange.fields.map((name) => [name, exchange.values[name]]))} />
      {asked.map(({ name, answer, ...question }) => (
        <div key={name} className="stack tighter">
          <h3>Question: {name}</h3>
          <Code value={question} />
          <h3>Answer</h3>
          <Code
            value={
              typeof answer === "number"
                ? question.labels[answer]
                : Object.fromEntries(question.labels.map((label, index) => [label, answer[index]]))
            }
          />
        </div>
      ))}
    </>
  );
}
