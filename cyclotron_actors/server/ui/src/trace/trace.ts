import { bisectLeft, bisector, bisectRight } from "d3-array";
import type { DecisionColumns, IdeaProposed, LabelColumns, Outline, VersionChanged } from "../generated/records";

export type Mark = Outline["marks"][number];
export interface Moment {
  position: number;
  seq: number;
}

export const NONE = -1;
export const PARTITIONS = ["training", "development", "holdout"];
const SEQS = 2 ** 29;

/** Events are ordered by cycle, then as logged. A replay logs a batch of decisions before the triggers they fired. */
export const keyOf = ({ position, seq }: Moment) => position * SEQS + seq;
export const momentOf = (key: number): Moment => ({ position: Math.floor(key / SEQS), seq: key % SEQS });
export const endOf = (position: number) => (position + 1) * SEQS - 1;
export const changesVersion = (mark: Mark): mark is VersionChanged => "from_version" in mark;

const byKey = bisector(keyOf);
const keys = ({ seq, position }: DecisionColumns | LabelColumns) =>
  new Float64Array(seq.length).map((_, row) => position[row] * SEQS + seq[row]);

function joined<T extends DecisionColumns | LabelColumns>(earlier: T | undefined, later: T): T {
  if (!earlier) return later;
  const entries = Object.entries(earlier).map(([name, column]) => [name, column.concat(later[name as keyof T])]);
  return Object.fromEntries(entries);
}

export interface Filter {
  label: string;
  partition: string;
  only: "" | "mistakes" | "explained" | "learning";
}

/** One classifier's recorded history. Whatever takes a cursor tells nothing of what came after it. */
export class Trace {
  readonly decisions: DecisionColumns;
  readonly labels: LabelColumns;
  readonly marks: Mark[];
  readonly decisionKeys: Float64Array;
  readonly labelKeys: Float64Array;
  /** For each label row, the row of its decision. */
  readonly subject: Int32Array;
  /** For each label row, the row that it replaces. */
  readonly replaces: Int32Array;
  readonly ideas = new Map<string, IdeaProposed>();
  private readonly newestLabel: Int32Array;

  constructor(
    readonly outline: Outline,
    earlier?: Trace,
  ) {
    this.decisions = joined(earlier?.decisions, outline.decisions);
    this.labels = joined(earlier?.labels, outline.labels);
    this.marks = [...(earlier?.marks ?? []), ...outline.marks].sort((a, b) => keyOf(a) - keyOf(b));
    this.decisionKeys = keys(this.decisions);
    this.labelKeys = keys(this.labels);
    this.newestLabel = new Int32Array(this.decisionKeys.length).fill(NONE);
    this.subject = new Int32Array(this.labelKeys.length).map((_, row) => this.decisionAt(this.labels.of[row]));
    this.replaces = this.subject.map((decision, row) => {
      const replaced = this.newestLabel[decision] ?? NONE;
      this.newestLabel[decision] = row;
      return replaced;
    });
    for (const mark of this.marks) {
      if (mark.type === "idea_proposed" && !this.ideas.has(mark.idea)) this.ideas.set(mark.idea, mark);
    }
  }

  get id() {
    return this.outline.classifier.id;
  }

  get first() {
    return this.decisions.position[0] ?? 1;
  }

  get last() {
    return Math.max(this.decisions.position.at(-1) ?? 0, this.marks.at(-1)?.position ?? 0);
  }

  decisionAt(position: number) {
    const row = bisectLeft(this.decisions.position, position);
    return this.decisions.position[row] === position ? row : NONE;
  }

  /** The row of the label that a decision had at the cursor. */
  labelOf(decision: number, cursor: number) {
    let row = this.newestLabel[decision] ?? NONE;
    while (row !== NONE && this.labelKeys[row] > cursor) row = this.replaces[row];
    return row !== NONE && this.labels.label[row] !== NONE ? row : NONE;
  }

  marksUntil(cursor: number) {
    return this.marks.slice(0, byKey.right(this.marks, cursor));
  }

  /** Whether a filter lets a decision through, judged by its label at the cursor. */
  matcher({ label, partition, only }: Filter) {
    const [wanted, part] = [this.outline.names.indexOf(label), PARTITIONS.indexOf(partition)];
    return (decision: number, cursor: number) => {
      if (only === "learning" || (partition && this.decisions.partition[decision] !== part)) return false;
      if (!label && !only) return true;
      const row = this.labelOf(decision, cursor);
      const [said, given] = [this.decisions.label[decision], this.labels.label[row]];
      if (label && said !== wanted && given !== wanted) return false;
      return !only || (row !== NONE && (only === "mistakes" ? said !== given : this.labels.explained[row] === 1));
    };
  }

  /** The key of the nearest event before or after `from` that the filter lets through. */
  step(from: number, direction: 1 | -1, filter: Filter) {
    const matches = this.matcher(filter);
    const nearest = (sorted: Float64Array, passes: (row: number) => boolean) => {
      let row = direction > 0 ? bisectRight(sorted, from) : bisectLeft(sorted, from) - 1;
      while (sorted[row] !== undefined && !passes(row)) row += direction;
      return sorted[row];
    };
    const narrowed = filter.only !== "learning" && (filter.only || filter.label || filter.partition);
    const found = [
      nearest(this.decisionKeys, (row) => matches(row, this.decisionKeys[row])),
      nearest(this.labelKeys, (row) => matches(this.subject[row], this.labelKeys[row])),
      nearest(Float64Array.from(this.marks, keyOf), (row) => !narrowed && this.marks[row].position >= this.first - 1),
    ].filter((key) => key !== undefined);
    return found.length ? (direction > 0 ? Math.min : Math.max)(...found) : undefined;
  }
}
