import type { Tone } from "../common/display";
import { count, sentence } from "../components/format";
import type { IdeaJudged } from "../generated/records";
import type { Mark, Trace } from "./trace";

export const LANES = ["triggers", "rubric", "examples", "questions", "fits", "outcomes"] as const;
export type Lane = (typeof LANES)[number];

export interface Description {
  lane: Lane;
  title: string;
  text: string;
  tone: Tone;
}

export const VERDICT_TONES: Record<IdeaJudged["verdict"], Tone> = {
  queued: "plain",
  revived: "accent",
  advanced: "accent",
  promoted: "good",
  screened_out: "plain",
  retired: "plain",
  withdrawn: "bad",
};

export const words = (name: string) => name.replaceAll("_", " ");
const stageIn = (text: string) => LANES.slice(1, 4).find((stage) => text.includes(stage)) ?? "triggers";
const jobLane = (kind: string) => (kind === "refit" ? "fits" : kind === "round" ? "triggers" : "outcomes");

/** An event in a few words, for the timeline and for the activity beside labeling. */
export function describe(mark: Mark, ideas?: Trace["ideas"]): Description {
  const say = (lane: Lane, title: string, text: string, tone: Tone = "plain") => ({
    lane,
    title,
    text: sentence(text),
    tone,
  });
  switch (mark.type) {
    case "triggers_checked": {
      const due = mark.checks.filter((check) => check.due);
      const text = (due.length ? due : mark.checks).map((check) => `${check.stage}: ${check.reason}`).join("; ");
      return say("triggers", due.length ? "Triggers fired" : "Triggers waiting", text, due.length ? "accent" : "plain");
    }
    case "job_started": {
      const title = { refit: "Refit started", round: "Round started", evidence: "Weighing the evidence" }[mark.kind];
      return say(jobLane(mark.kind), title, mark.reason, mark.kind === "round" ? "accent" : "plain");
    }
    case "job_stopped":
      return say(jobLane(mark.kind), `${sentence(mark.kind)} ${mark.paused ? "paused" : "failed"}`, mark.reason, "bad");
    case "optimizer_exchange":
      return say(stageIn(mark.purpose), "Optimizer exchange", mark.error ?? mark.purpose, mark.error ? "bad" : "plain");
    case "stage_finished":
      return say(
        stageIn(mark.stage),
        `${sentence(mark.stage)} stage finished`,
        mark.summary,
        mark.status === "failed" ? "bad" : "plain",
      );
    case "idea_proposed":
      return say(mark.stage, "Idea proposed", mark.summary, "accent");
    case "ideas_measured":
      return say(
        "outcomes",
        mark.phase === "screen" ? "Ideas screened" : "Evidence gathered",
        `it needed ${count(mark.requests, "request")}`,
      );
    case "idea_judged":
      return say(
        ideas?.get(mark.idea)?.stage ?? "outcomes",
        `Idea ${words(mark.verdict)}`,
        mark.reason,
        VERDICT_TONES[mark.verdict],
      );
    case "refit":
      return say("fits", "Head refitted", mark.summary, "accent");
    case "promoted":
    case "dropped":
    case "restored":
    case "redefined":
      return say("outcomes", `Version ${mark.version}`, mark.summary, "good");
    case "review_rate":
      return say("outcomes", "Review rate changed", mark.summary, "accent");
    case "model_changed":
      return say("outcomes", "The model changed", `from ${mark.before} to ${mark.after}`, "bad");
    case "item_failed":
      return say("outcomes", "An item failed", `item ${mark.item_id}: ${mark.reason}`, "bad");
    default: {
      const error = "error" in mark && mark.error;
      return say(
        "outcomes",
        sentence(words(mark.type)),
        error || ("summary" in mark ? mark.summary : ""),
        error ? "bad" : "plain",
      );
    }
  }
}
