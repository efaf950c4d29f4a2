import * as Plot from "@observablehq/plot";
import { Chart, Key, Table } from "../common/display";
import { count, percent, sentence } from "../components/format";
import { MEASURES, rawAndFinal } from "./measures";
import { useScope } from "./source";

const SIDES = ["raw", "final"] as const;
const COLOURS = { raw: "muted", final: "accent" };

export function Reliability({ window }: { window: number }) {
  const { trace, cursor } = useScope();
  const { reviews, ...sides } = rawAndFinal(trace, cursor, window);
  if (!reviews) return <p className="muted">No review that the cyclotron asked for had arrived at the cursor.</p>;
  const axis = {
    domain: [0, 1],
    ticks: 5,
    tickFormat: (share: number) => percent(share),
    grid: true,
    labelArrow: "none" as const,
  };
  const curves = SIDES.flatMap((side) => {
    const [at, colour] = [{ x: "confidence", y: "accuracy" }, `var(--${COLOURS[side]})`];
    return [
      Plot.line(sides[side].curve, { ...at, stroke: colour, strokeOpacity: 0.7 }),
      Plot.dot(sides[side].curve, { ...at, r: "count", fill: colour }),
    ];
  });
  const options: Plot.PlotOptions = {
    height: 250,
    marginLeft: 52,
    marginBottom: 38,
    marginTop: 12,
    x: { ...axis, label: "Says it is this sure", labelAnchor: "center" },
    y: { ...axis, label: "Is right", labelAnchor: "center" },
    r: { range: [1.5, 8] },
    marks: [
      Plot.line(
        [
          [0, 0],
          [1, 1],
        ],
        { strokeOpacity: 0.3, strokeDasharray: "3 4" },
      ),
      ...curves,
    ],
  };
  return (
    <div className="columns">
      <Chart
        label="Reliability curves of the raw and the final answers. The bins are listed beside it."
        options={options}
      />
      <div className="stack tight">
        <Table
          head={["Answer", ...MEASURES.map((name) => `#${sentence(name)}`), "#ECE"]}
          rows={SIDES.map((side) => [
            <Key key={side} colour={COLOURS[side]}>
              {sentence(side)}
            </Key>,
            ...[...MEASURES, "ece" as const].map((name) => percent(sides[side][name], 1)),
          ])}
        />
        <p className="muted small">
          Raw is the decision model's own answer; final is the head's. Both are measured on the same{" "}
          {count(reviews, "review")}, each made after its decision and weighted by its chance of review. On the
          diagonal, confidence is honest.
        </p>
        <details>
          <summary>Calibration bins</summary>
          <Table
            head={["Answer", "Bin", "#Reviews", "#Sure", "#Right"]}
            rows={SIDES.flatMap((side) =>
              sides[side].curve.map((bin) => [
                side,
                `from ${percent(bin.bin)}`,
                count(bin.count),
                percent(bin.confidence),
                percent(bin.accuracy),
              ]),
            )}
          />
        </details>
      </div>
    </div>
  );
}
