import { Loaded, Tabs } from "../common/controls";
import { Badge, Code, Facts, Table } from "../common/display";
import { count, own, sentence } from "../components/format";
import type { OptimizerExchange, Refitted, Review } from "../generated/records";
import { ContextView, WithContext } from "./Contexts";
import { DecisionView } from "./DecisionView";
import { IdeaView, RoundExchanges } from "./IdeaView";
import { CycleLink, EventLink } from "./links";
import { describe, words } from "./marks";
import { useBlobs, useDetail, useScope } from "./source";
import { changesVersion, keyOf, type Mark, type Moment } from "./trace";

export function Inspector({ moment }: { moment: Moment }) {
  const { trace } = useScope();
  const mark = trace.marks.findLast(({ seq }) => seq === moment.seq);
  if (!mark) return <DecisionOrReview moment={moment} />;
  const { title, text } = describe(mark, trace.ideas);
  return (
    <>
      <Heading title={title} moment={moment} />
      {mark.type !== "triggers_checked" && (
        <p>{mark.type === "idea_judged" ? sentence(trace.ideas.get(mark.idea)?.summary ?? "") : text}</p>
      )}
      <MarkView mark={mark} />
      <details>
        <summary>Record</summary>
        <Code value={mark} />
      </details>
    </>
  );
}

function Heading({ title, moment }: { title: string; moment: Moment }) {
  return (
    <div className="row spread">
      <h2>{title}</h2>
      <span className="muted small">
        cycle {count(moment.position)} · event {count(moment.seq)}
      </span>
    </div>
  );
}

function DecisionOrReview({ moment }: { moment: Moment }) {
  return (
    <Loaded query={useDetail(moment.seq)}>
      {({ event, exchange, questions }) => (
        <>
          <Heading title={sentence(event.type)} moment={moment} />
          {event.type === "decision" && exchange && (
            <DecisionView event={event} exchange={exchange} questions={questions} />
          )}
          {event.type === "review" && <ReviewView review={event.review} />}
        </>
      )}
    </Loaded>
  );
}

const DecisionLink = ({ id }: { id: string }) => <CycleLink position={parseInt(id, 10)}>Decision {id}</CycleLink>;

function ReviewView({ review }: { review: Review }) {
  return (
    <>
      {Object.entries(review.labels).map(([name, label]) => (
        <div key={name} className="stack tighter">
          <p>
            {name}: <b>{label ?? "skipped"}</b> {review.corrects.includes(name) && <Badge>a correction</Badge>}
          </p>
          {own(review.explanations, name) && <blockquote>{review.explanations[name]}</blockquote>}
        </div>
      ))}
      <Facts
        facts={{
          Of: <DecisionLink id={review.decision_id} />,
          Reviewer: review.reviewer,
          "Chosen by":
            review.selected_by === "cyclotron" ? "The cyclotron." : "The reviewer, so it trains and does not measure.",
        }}
      />
    </>
  );
}

function MarkView({ mark }: { mark: Mark }) {
  const { trace, cursor } = useScope();
  if (changesVersion(mark)) {
    const verdict = trace
      .marksUntil(keyOf(mark))
      .findLast((other) => other.type === "idea_judged" && other.idea === mark.idea);
    return (
      <>
        {verdict && (
          <p>
            <EventLink to={verdict}>The evidence behind it</EventLink>
          </p>
        )}
        <WithContext version={mark.from_version}>
          {(before) => (
            <WithContext version={mark.version}>{(after) => <ContextView before={before} after={after} />}</WithContext>
          )}
        </WithContext>
      </>
    );
  }
  switch (mark.type) {
    case "idea_proposed":
    case "idea_judged":
      return <IdeaView id={mark.idea} />;
    case "triggers_checked":
      return (
        <Table
          head={["Stage", "State", "Reason"]}
          rows={mark.checks.map(({ stage, due, reason }) => [
            stage,
            <Badge key={stage} tone={due ? "accent" : "plain"}>
              {due ? "due" : "waiting"}
            </Badge>,
            reason,
          ])}
        />
      );
    case "stage_finished":
      return <RoundExchanges of={mark} />;
    case "ideas_measured": {
      const verdicts = trace
        .marksUntil(cursor)
        .filter((other) => other.position === mark.position && other.seq > mark.seq);
      return verdicts.map(
        (other) =>
          other.type === "idea_judged" && (
            <p key={other.seq}>
              <EventLink to={other}>
                {sentence(words(other.verdict))}: {trace.ideas.get(other.idea)?.summary}
              </EventLink>
            </p>
          ),
      );
    }
    case "refit":
      return <Fit refit={mark} />;
    case "optimizer_exchange":
      return <ExchangeView exchange={mark} />;
    case "undo":
      return (
        <p>
          The labels of <DecisionLink id={mark.decision_id} /> were retracted.
        </p>
      );
    case "definition":
      return <Blob name={mark.definition} />;
    case "optimizer_context":
      return <Blob name={mark.blob} />;
    default:
      return null;
  }
}

const Blob = ({ name }: { name: string }) => (
  <Loaded query={useBlobs([name])}>{([value]) => <Code value={value} />}</Loaded>
);

function Fit({ refit }: { refit: Refitted }) {
  type Scores = Record<string, number | null>;
  const head = refit.head as {
    blocks?: Scores;
    objective?: string;
    out_of_fold?: { raw?: Scores; head?: Scores };
  } | null;
  const { raw, head: fitted } = head?.out_of_fold ?? {};
  const figure = (value?: number | null) => value?.toFixed(3) ?? "–";
  return (
    <>
      <Facts
        facts={{
          Version: refit.version,
          Objective: head?.objective,
          Reads: Object.keys(head?.blocks ?? {}).join(", "),
        }}
      />
      <Table
        head={["Out of fold", "#Raw", "#Head"]}
        rows={Object.keys(fitted ?? {}).map((name) => [words(name), figure(raw?.[name]), figure(fitted?.[name])])}
      />
    </>
  );
}

function ExchangeView({ exchange }: { exchange: OptimizerExchange }) {
  const query = useBlobs<unknown>([exchange.prompt, ...(exchange.reply ? [exchange.reply] : [])]);
  return (
    <Loaded query={query}>
      {([messages, reply]) => {
        const { content, ...rest } = (reply ?? {}) as { content?: string };
        return (
          <Tabs
            label="Optimizer exchange"
            tabs={{
              Request: (messages as { role: string; content: unknown }[]).map((message, index) => (
                <div key={index} className="stack tighter">
                  <h3>{message.role}</h3>
                  <Code value={message.content} />
                </div>
              )),
              Reply: reply ? (
                <>
                  <Code value={content ?? ""} />
                  <Code value={rest} />
                </>
              ) : (
                <p className="muted">No reply came.</p>
              ),
            }}
          />
        );
      }}
    </Loaded>
  );
}
