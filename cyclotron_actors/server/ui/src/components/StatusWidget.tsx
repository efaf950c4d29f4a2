import type { Status } from "../generated/records.js";
import { count, percent, sentence } from "./format.js";

/** Shows one `cyclotron-status/v1` snapshot. */
export function StatusWidget({ status }: { status: Status }) {
  const { cyclotron, alignment, calibration, reviewRate, lastChange, pending } = status;
  const figures = { Accuracy: alignment.accuracy, Precision: alignment.precision, Recall: alignment.recall };
  return (
    <section className="cy-status" aria-label={`Status of ${cyclotron.classifier}`}>
      <header>
        <b>{cyclotron.classifier}</b>
        <span className="cy-note">
          version {cyclotron.version} · {count(cyclotron.refits, "refit")}
        </span>
      </header>
      <dl className="cy-figures">
        {Object.entries(figures).map(([name, share]) => (
          <div key={name}>
            <dt>{name}</dt>
            <dd>{percent(share)}</dd>
          </div>
        ))}
      </dl>
      <p className="cy-note">
        {sentence(alignment.measuredOn)}
        {alignment.positiveLabel && ` Precision and recall are of “${alignment.positiveLabel}”.`}
      </p>
      <dl className="cy-facts">
        {calibration.saysSure != null && (
          <>
            <dt>Confidence</dt>
            <dd>
              Says {percent(calibration.saysSure)} sure, is {percent(calibration.isRight)} right.
            </dd>
          </>
        )}
        <dt>Reviewing</dt>
        <dd>
          <b>{percent(reviewRate.rate)}</b>, {reviewRate.state}. {reviewRate.reason} {reviewRate.nextStep}
        </dd>
        {lastChange && (
          <>
            <dt>Last change</dt>
            <dd>{sentence(lastChange.summary)}</dd>
          </>
        )}
        <dt>Waiting</dt>
        <dd>
          {count(pending.decisionsAwaitingReview, "decision")} to review.
          {pending.staleSince && " A correction has made the context stale; it will be written again."}
        </dd>
      </dl>
    </section>
  );
}
