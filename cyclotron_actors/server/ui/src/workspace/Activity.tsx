import { Badge } from "../common/display";
import { hrefOf } from "../common/route";
import { sentence } from "../components/format";
import { describe } from "../trace/marks";
import type { Mark } from "../trace/trace";
import { Card } from "./forms";
import type { Run } from "./run";

const SHOWN = 4;
const DOING = { refit: "refitting its head", round: "looking for ideas", evidence: "weighing the evidence" };

/** A round judges many ideas at once, and they would crowd out everything else. */
const newestOfEachKind = (events: Mark[]) =>
  [...Map.groupBy(events, (event) => `${event.classifier} ${describe(event).title}`).values()].map(
    ([newest]) => newest,
  );

export function Activity({ run: { id, activity, definition } }: { run: Run }) {
  const working = activity.jobs.some(({ stopped }) => !stopped);
  const state = working
    ? "at work"
    : activity.jobs.length
      ? "stopped"
      : definition.learning.enabled
        ? "waiting for labels"
        : "turned off";
  return (
    <Card
      title="Learning"
      actions={<Badge tone={working ? "accent" : activity.jobs.length ? "bad" : "plain"}>{state}</Badge>}
    >
      {activity.jobs.map(({ classifier, kind, reason, stopped }) => (
        <p key={classifier + kind} className={stopped ? "problem" : "notice"}>
          <b>{classifier}</b> {stopped ? "has stopped" : "is"} {DOING[kind]}.{" "}
          <span className="small">{sentence(reason)}</span>
        </p>
      ))}
      {!activity.events.length && (
        <p className="muted">
          Nothing has been learned yet. Saved labels are learned from in the background, once enough have arrived.
        </p>
      )}
      <ol className="activity">
        {newestOfEachKind(activity.events)
          .slice(0, SHOWN)
          .map((event) => {
            const { title, text, tone } = describe(event);
            return (
              <li key={event.seq} className={tone}>
                <a
                  href={hrefOf({
                    run: id,
                    view: "trace",
                    classifier: event.classifier ?? undefined,
                    event: String(event.seq),
                  })}
                >
                  {title}
                </a>{" "}
                <span className="muted small">
                  {event.classifier} · cycle {event.position}
                </span>
                <p className="muted small">{text}</p>
              </li>
            );
          })}
      </ol>
    </Card>
  );
}
