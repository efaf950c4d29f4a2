import { bisectRight } from "d3-array";
import { NONE, type Trace } from "./trace";

/** As many reviews as the status measures on. */
export const WINDOW = 200;
export const MEASURES = ["accuracy", "precision", "recall"] as const;
export type Figures = Record<(typeof MEASURES)[number], number>;

/** Only a review that the cyclotron asked for measures it. */
const measures = ({ labels, subject }: Trace, row: number) =>
  labels.label[row] !== NONE && labels.propensity[row] > 0 && subject[row] !== NONE;

/** Weighted agreement, by the definitions of `learning/metrics.py`. What is undefined is NaN. */
class Tally {
  private readonly positive: boolean[];
  private readonly hits: Float64Array;
  private readonly given: Float64Array;
  private readonly said: Float64Array;
  private readonly sums = { all: 0, right: 0 };

  constructor(
    private readonly trace: Trace,
    private readonly predictions: number[],
  ) {
    const { names, classifier } = trace.outline;
    const positive = [classifier.positive_label ?? []].flat();
    this.positive = positive.length ? names.map((name) => positive.includes(name)) : [];
    [this.hits, this.given, this.said] = [0, 1, 2].map(() => new Float64Array(names.length));
  }

  add(row: number, sign = 1) {
    const { labels, subject } = this.trace;
    const weight = sign / labels.propensity[row];
    let [given, said] = [labels.label[row], this.predictions[subject[row]]];
    this.sums.all += weight;
    if (given === said) this.sums.right += weight;
    if (this.positive.length) [given, said] = [Number(!this.positive[given]), Number(!this.positive[said])];
    this.given[given] += weight;
    this.said[said] += weight;
    if (given === said) this.hits[given] += weight;
  }

  figures(): Figures {
    const share = (part: number, whole: number) => (whole > 1e-6 ? part / whole : NaN);
    const { hits, given, said } = this;
    const accuracy = share(this.sums.right, this.sums.all);
    if (this.positive.length) return { accuracy, precision: share(hits[0], said[0]), recall: share(hits[0], given[0]) };
    let [precision, recall, seen, present] = [0, 0, 0, 0];
    for (let label = 0; label < hits.length; label++) {
      precision += share(hits[label], said[label]) || 0;
      recall += share(hits[label], given[label]) || 0;
      seen += Number(given[label] + said[label] > 1e-6);
      present += Number(given[label] > 1e-6);
    }
    return { accuracy, precision: share(precision, seen), recall: share(recall, present) };
  }
}

export type Running = Record<keyof Figures, Float32Array>;

/** The figures over the latest `window` reviews, as they stood after each row of labels. */
export function running(trace: Trace, window: number): Running {
  const rows = trace.labelKeys.length;
  const series = {
    accuracy: new Float32Array(rows),
    precision: new Float32Array(rows),
    recall: new Float32Array(rows),
  };
  const tally = new Tally(trace, trace.decisions.label);
  const active: number[] = [];
  for (let row = 0; row < rows; row++) {
    const replaced = trace.replaces[row] === NONE ? NONE : active.lastIndexOf(trace.replaces[row]);
    if (replaced !== NONE) {
      if (replaced >= active.length - window) {
        tally.add(active[replaced], -1);
        if (active.length > window) tally.add(active[active.length - window - 1]);
      }
      active.splice(replaced, 1);
    }
    if (measures(trace, row)) {
      tally.add(row);
      if (active.push(row) > window) tally.add(active[active.length - window - 1], -1);
    }
    const figures = tally.figures();
    for (const name of MEASURES) series[name][row] = figures[name];
  }
  return series;
}

/** The raw answers and the final ones, on the same latest reviews at the cursor. */
export function rawAndFinal(trace: Trace, cursor: number, window: number) {
  const rows: number[] = [];
  for (let row = bisectRight(trace.labelKeys, cursor) - 1; row >= 0 && rows.length < window; row--) {
    if (measures(trace, row) && trace.labelOf(trace.subject[row], cursor) === row) rows.push(row);
  }
  const { label, confidence, raw_label, raw_confidence } = trace.decisions;
  return {
    reviews: rows.length,
    raw: report(trace, rows, raw_label, raw_confidence),
    final: report(trace, rows, label, confidence),
  };
}

function report(trace: Trace, rows: number[], said: number[], thousandths: number[]) {
  const tally = new Tally(trace, said);
  const bins = Array.from({ length: 10 }, (_, bin) => ({ bin: bin / 10, count: 0, weight: 0, sure: 0, right: 0 }));
  for (const row of rows) {
    tally.add(row);
    const [decision, weight] = [trace.subject[row], 1 / trace.labels.propensity[row]];
    if (thousandths[decision] === NONE) continue;
    const bin = bins[Math.min(Math.floor(thousandths[decision] / 100), 9)];
    bin.count += 1;
    bin.weight += weight;
    bin.sure += (weight * Math.min(thousandths[decision] + 0.5, 1000)) / 1000;
    if (said[decision] === trace.labels.label[row]) bin.right += weight;
  }
  const filled = bins.filter((bin) => bin.count);
  const total = filled.reduce((sum, bin) => sum + bin.weight, 0);
  return {
    ...tally.figures(),
    ece: filled.reduce((sum, bin) => sum + Math.abs(bin.sure - bin.right), 0) / total,
    curve: filled.map(({ bin, count, weight, sure, right }) => ({
      bin,
      count,
      confidence: sure / weight,
      accuracy: right / weight,
    })),
  };
}
