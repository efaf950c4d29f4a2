import { Badge, excerpt, Table } from "../common/display";
import { count, percent } from "../components/format";
import type { ClassifierComparison, ComparisonReport, Metrics } from "../generated/records";
import { Card } from "./forms";

const SHARES = { Accuracy: "accuracy", Precision: "precision", Recall: "recall", F1: "f1", ECE: "ece" } as const;
const figures = (metrics: Metrics) => [
  ...Object.values(SHARES).map((name) => percent(metrics[name], 1)),
  metrics.brier?.toFixed(3) ?? "–",
];

export function ComparisonResults({ report }: { report: ComparisonReport }) {
  return (
    <>
      {report.notes.map((note) => (
        <p key={note} className="notice">
          {note}
        </p>
      ))}
      {Object.entries(report.classifiers).map(([name, result]) => (
        <Result key={name} name={name} sides={[report.first, report.second]} result={result} />
      ))}
    </>
  );
}

function Result({ name, sides, result }: { name: string; sides: string[]; result: ClassifierComparison }) {
  const { better, verdict, fixed, broke, disagreements, counts, positive_labels } = result;
  const outcome = better ? `${sides[Number(better === "second")]} is better` : "no clear difference";
  return (
    <Card title={name} actions={<Badge tone={better ? "good" : "plain"}>{outcome}</Badge>}>
      <p>{verdict}</p>
      <Table
        head={["Side", "Answer", ...[...Object.keys(SHARES), "Brier"].map((metric) => `#${metric}`)]}
        rows={[result.first, result.second].flatMap((side, index) => [
          [
            <span key="side">
              <b>{sides[index]}</b> <span className="muted">version {side.version}</span>
            </span>,
            "final",
            ...figures(side.final),
          ],
          [
            "",
            ...["raw", ...figures(side.raw)].map((text, column) => (
              <span key={column} className="muted">
                {text}
              </span>
            )),
          ],
        ])}
      />
      <p className="muted small">
        Labels:{" "}
        {Object.entries(counts)
          .map(([label, n]) => `${label} ${count(n)}`)
          .join(", ")}
        . Precision, recall and F1 are{" "}
        {positive_labels.length ? `of “${positive_labels.join(", ")}”` : "means over the labels"}. For ECE and Brier,
        lower is better.
      </p>
      <details>
        <summary>
          {count(disagreements.length, "disagreement")}: the second side fixed {fixed} and broke {broke}
        </summary>
        <Table
          head={["Item", "Label", ...sides.map((side) => ` ${side}`)]}
          rows={disagreements.map(({ item_id, values, label, said, confidence, raw }) => [
            <span key="item">
              <span className="muted">{item_id}</span> {excerpt(values, 240)}
            </span>,
            label,
            ...said.map((answer, side) => (
              <span key={side} className="key">
                <Badge tone={answer === label ? "good" : "bad"}>{answer}</Badge>{" "}
                <span className="muted small">
                  {percent(confidence[side])}
                  {raw[side] !== answer && `; raw ${raw[side]}`}
                </span>
              </span>
            )),
          ])}
        />
      </details>
    </Card>
  );
}
