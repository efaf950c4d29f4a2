import { CornerDownRight } from "lucide-react";
import { useState } from "react";
import { Action } from "../common/controls";
import { Badge } from "../common/display";
import { count, sentence } from "../components/format";
import type { IdeaJudged, IdeaProposed } from "../generated/records";
import { VERDICT_TONES, words } from "./marks";
import { useScope } from "./source";
import { momentOf, type Trace } from "./trace";

const SHOWN = 40;

export interface History {
  proposed: IdeaProposed;
  verdicts: IdeaJudged[];
}

/** Each idea that had been proposed at the cursor, with its verdicts so far. */
export function histories(trace: Trace, cursor: number) {
  const found = new Map<string, History>();
  for (const mark of trace.marksUntil(cursor)) {
    if (mark.type === "idea_proposed" && !found.has(mark.idea)) found.set(mark.idea, { proposed: mark, verdicts: [] });
    if (mark.type === "idea_judged") found.get(mark.idea)?.verdicts.push(mark);
  }
  return found;
}

export const isLive = ({ verdicts }: History) => ["advanced", "revived", undefined].includes(verdicts.at(-1)?.verdict);

export function Verdict({ verdict = "queued" }: { verdict?: IdeaJudged["verdict"] }) {
  return <Badge tone={VERDICT_TONES[verdict]}>{words(verdict)}</Badge>;
}

/** The lineage: each idea under its first parent, with the span of cycles in which it was alive. */
export function Ideas() {
  const { trace, cursor, select } = useScope();
  const [all, showAll] = useState(false);
  const ideas = histories(trace, cursor);
  if (!ideas.size) return <p className="muted">No idea had been proposed at the cursor.</p>;
  const children = Map.groupBy(ideas.values(), ({ proposed }) =>
    proposed.parents.find((parent) => (ideas.get(parent)?.proposed.seq ?? Infinity) < proposed.seq),
  );
  const family = (history: History, depth: number): [History, number][] => [
    [history, depth],
    ...(children.get(history.proposed.idea) ?? []).flatMap((child) => family(child, depth + 1)),
  ];
  const rows = (children.get(undefined) ?? []).flatMap((root) => family(root, 0));
  const now = Math.max(momentOf(cursor).position, 1);
  const left = (position: number) => `${(position / now) * 100}%`;
  return (
    <>
      <ul className="ideas">
        {(all ? rows : rows.slice(0, SHOWN)).map(([history, depth]) => {
          const { proposed, verdicts } = history;
          const latest = verdicts.at(-1);
          const until = isLive(history) ? now : (latest?.position ?? now);
          return (
            <li key={proposed.idea}>
              <Action onClick={() => select(latest ?? proposed)}>
                <span className="clipped" style={{ paddingLeft: Math.min(Math.max(depth - 1, 0), 6) * 14 }}>
                  {depth > 0 && <CornerDownRight size={13} />} {sentence(proposed.summary)}
                </span>
                <span className="muted">{proposed.operator}</span>
                <span className="lifeline" title={`Cycles ${count(proposed.position)} to ${count(until)}`}>
                  <span style={{ left: left(proposed.position), width: left(until - proposed.position) }} />
                  {verdicts.map(({ seq, position, verdict }) => (
                    <i key={seq} className={VERDICT_TONES[verdict]} style={{ left: left(position) }} />
                  ))}
                </span>
                <Verdict verdict={latest?.verdict} />
              </Action>
            </li>
          );
        })}
      </ul>
      {!all && rows.length > SHOWN && (
        <Action onClick={() => showAll(true)}>Show all {count(rows.length, "idea")}</Action>
      )}
    </>
  );
}
