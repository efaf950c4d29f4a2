import { bisectLeft, bisectRight, range } from "d3-array";
import { type ScaleLinear, scaleLinear } from "d3-scale";
import { line } from "d3-shape";
import { type MouseEvent, useId, useMemo, useState } from "react";
import { count, sentence } from "../components/format";
import { describe, LANES } from "./marks";
import { MEASURES, type Running } from "./measures";
import { useScope } from "./source";
import { changesVersion, endOf, type Filter, keyOf, type Moment, momentOf, NONE, type Trace } from "./trace";
import type { Viewport } from "./viewport";

type Scale = ScaleLinear<number, number>;
const [AXIS, CELLS, ROW, CHART] = [30, 34, 26, 116];
const MARKS_TOP = AXIS + 2 * CELLS;
const CHART_TOP = MARKS_TOP + LANES.length * ROW + 14;
const HEIGHT = CHART_TOP + CHART + 10;
const WEIGHT = { plain: 0, accent: 1, bad: 2, good: 3 };
const level = scaleLinear([0, 1], [CHART_TOP + CHART, CHART_TOP]);
const laneY = (lane: number) => MARKS_TOP + (lane + 0.5) * ROW;

interface Props {
  viewport: Viewport;
  filter: Filter;
  series: Running;
  selected?: Moment;
  seek(cursor: number): void;
}

/** Draws at most one shape per few pixels, so that its cost follows the width and not the length of the run. */
export function Timeline({ viewport, filter, series, selected, seek }: Props) {
  const { trace, cursor, select } = useScope();
  const { x, width } = viewport;
  const [hint, setHint] = useState("");
  const clip = useId();
  const now = momentOf(cursor).position;
  const marks = useMemo(
    () => trace.marksUntil(cursor).map((mark) => ({ mark, ...describe(mark, trace.ideas) })),
    [trace, cursor],
  );
  const wide = x(1) - x(0) >= 64;
  const slots = new Map<string, (typeof marks)[number] & { at: number; y: number }>();
  for (const [index, each] of marks.entries()) {
    const { position } = each.mark;
    // With room, the events of one cycle stand side by side.
    const earlier = wide
      ? marks.slice(Math.max(index - 24, 0), index).filter((m) => m.mark.position === position && m.lane === each.lane)
      : [];
    const at = x(position) + earlier.length * 11;
    if (at < -10 || at > width + 10) continue;
    const slot = `${each.lane} ${Math.floor((at - x(0)) / 7)}`;
    const rival = slots.get(slot);
    if (!rival || WEIGHT[each.tone] >= WEIGHT[rival.tone])
      slots.set(slot, { ...each, at, y: laneY(LANES.indexOf(each.lane)) });
  }

  function under({ clientX, clientY, currentTarget }: MouseEvent) {
    const box = currentTarget.getBoundingClientRect();
    const [left, top] = [clientX - box.left, clientY - box.top];
    const position = Math.max(Math.min(Math.round(x.invert(left)), trace.last), trace.first);
    const distance = (slot: { at: number; y: number }) => Math.hypot(slot.at - left, slot.y - top);
    const [near] = [...slots.values()].filter((slot) => distance(slot) < 13).sort((a, b) => distance(a) - distance(b));
    if (near)
      return { position, moment: near.mark, hint: `${near.title}, cycle ${count(near.mark.position)}. ${near.text}` };
    const decision = top > AXIS && top < MARKS_TOP ? trace.decisionAt(position) : NONE;
    if (!(trace.decisionKeys[decision] <= cursor))
      return { position, hint: `Move the cursor to cycle ${count(position)}` };
    const label = trace.labelOf(decision, cursor);
    const { names } = trace.outline;
    const given = label === NONE ? "no label" : `labelled ${names[trace.labels.label[label]]}`;
    const key = top > AXIS + CELLS && label !== NONE ? trace.labelKeys[label] : trace.decisionKeys[decision];
    return {
      position,
      moment: momentOf(key),
      hint: `Cycle ${count(position)}: said ${names[trace.decisions.label[decision]]}, ${given}`,
    };
  }

  const ticks = x.ticks(Math.max(width / 120, 2)).filter((tick) => Number.isInteger(tick) && tick >= 1);
  const chosen = selected && marks.find(({ mark }) => mark.seq === selected.seq);
  const ring = chosen && ([...slots.values()].find(({ mark }) => mark === chosen.mark)?.at ?? x(chosen.mark.position));
  return (
    <div className="timeline">
      <svg width={92} height={HEIGHT} aria-hidden="true">
        <text y={19}>Cycle</text>
        <text y={AXIS + CELLS / 2 + 4}>Predictions</text>
        <text y={AXIS + CELLS * 1.5 + 4}>Labels</text>
        {LANES.map((lane, index) => (
          <text key={lane} y={laneY(index) + 4}>
            {sentence(lane)}
          </text>
        ))}
        {[0, 0.5, 1].map((share) => (
          <text key={share} x={84} y={level(share) + 4} textAnchor="end">
            {share * 100}%
          </text>
        ))}
      </svg>
      {/* biome-ignore lint/a11y/useKeyWithClickEvents: the step buttons and the slider reach every event by keyboard */}
      <div
        ref={viewport.ref}
        className="lanes"
        role="img"
        aria-label={`Timeline of cycles ${Math.max(Math.ceil(x.invert(0)), 1)} to ${Math.floor(x.invert(width))}`}
        title={hint}
        onMouseMove={(event) => setHint(under(event).hint)}
        onClick={(event) => {
          const { moment, position } = under(event);
          if (moment) select(moment);
          else seek(endOf(position));
        }}
      >
        <svg width={width} height={HEIGHT} aria-hidden="true">
          <clipPath id={clip}>
            <rect width={Math.max(x(now + 0.5), 0)} height={HEIGHT} />
          </clipPath>
          <rect className="future" x={Math.max(x(now + 0.5), 0)} y={AXIS} width={width} height={HEIGHT} />
          {ticks.map((tick) => (
            <g key={tick} transform={`translate(${x(tick)})`}>
              <text y={19} textAnchor={x(tick) > width - 28 ? "end" : "middle"}>
                {count(tick)}
              </text>
              <line className="grid" y1={AXIS - 5} y2={HEIGHT} />
            </g>
          ))}
          {[...LANES.map((_, lane) => laneY(lane)), ...[0, 0.5, 1].map(level)].map((y) => (
            <line key={y} className="grid" x2={width} y1={y} y2={y} />
          ))}
          <Cells trace={trace} cursor={cursor} filter={filter} x={x} width={width} />
          {marks.map(
            ({ mark }) =>
              changesVersion(mark) && (
                <g key={mark.seq} className="version" transform={`translate(${x(mark.position)})`}>
                  <line y1={MARKS_TOP} y2={HEIGHT} />
                  <text x={5} y={CHART_TOP + CHART - 6}>
                    v{mark.version}
                  </text>
                </g>
              ),
          )}
          {[...slots.values()]
            .sort((a, b) => WEIGHT[a.tone] - WEIGHT[b.tone])
            .map(({ mark, tone, at, y }) => (
              <circle key={mark.seq} className={`mark ${tone}`} cx={at} cy={y} r={[3, 4.5, 4.5, 6.5][WEIGHT[tone]]} />
            ))}
          <g clipPath={`url(#${clip})`}>
            {MEASURES.map((name) => (
              <path key={name} className={`trend ${name}`} d={trend(trace, series[name], cursor, x, width)} />
            ))}
          </g>
          {chosen && <circle className="chosen" cx={ring} cy={laneY(LANES.indexOf(chosen.lane))} r={9.5} />}
          {selected && !chosen && keyOf(selected) <= cursor && <ChosenCell trace={trace} selected={selected} x={x} />}
          <g className="cursor" transform={`translate(${x(now + 0.5)})`}>
            <line y1={AXIS - 4} y2={HEIGHT} />
            <path d={`M-5,${AXIS - 9}h10l-5,7z`} />
          </g>
        </svg>
      </div>
    </div>
  );
}

function ChosenCell({ trace, selected, x }: { trace: Trace; selected: Moment; x: Scale }) {
  const label = trace.labels.seq.lastIndexOf(selected.seq);
  const position = label === NONE ? selected.position : trace.labels.of[label];
  const size = Math.max(x(1) - x(0), 6);
  const y = AXIS + (label === NONE ? 0 : CELLS) + 1;
  return <rect className="chosen" x={x(position) - size / 2} y={y} width={size} height={CELLS - 2} rx={4} />;
}

function trend(trace: Trace, values: Float32Array, cursor: number, x: Scale, width: number) {
  const known = bisectRight(trace.labelKeys, cursor);
  const stride = Math.max(Math.round(x.invert(3) - x.invert(0)), 1);
  const now = momentOf(cursor).position;
  const to = Math.min(Math.ceil(x.invert(width)) + stride, now);
  const positions = [...range((Math.floor(x.invert(0) / stride) - 1) * stride, to, stride), to, to + 0.5];
  const at = (position: number) => values[Math.min(bisectRight(trace.labels.position, position), known) - 1] ?? NaN;
  return (
    line<number>(x, (position) => level(at(position))).defined((position) => !Number.isNaN(at(position)))(positions) ??
    ""
  );
}

/** The lanes of predictions and labels: a cell for each cycle where there is room, else stacked shares. */
function Cells({
  trace,
  cursor,
  filter,
  x,
  width,
}: {
  trace: Trace;
  cursor: number;
  filter: Filter;
  x: Scale;
  width: number;
}) {
  const { decisions, labels, outline } = trace;
  const unit = x(1) - x(0);
  const per = Math.max(Math.ceil(4 / unit), 1);
  const matches = trace.matcher(filter);
  const paths = { right: "", wrong: "", open: "", explained: "", labelled: "" };
  const texts: [x: number, y: number, text: string][] = [];
  const end = Math.min(bisectRight(trace.decisionKeys, cursor), bisectRight(decisions.position, x.invert(width) + per));
  const gap = unit * per > 8 ? 2 : 1;
  const height = CELLS - 8;
  const letters = Math.max(Math.floor(unit / 7) - 2, 1);
  let row = width ? bisectLeft(decisions.position, Math.floor(x.invert(0) / per) * per) : end;
  while (row < end) {
    const start = Math.floor(decisions.position[row] / per) * per;
    let [right, wrong, open, explained] = [0, 0, 0, 0];
    for (; row < end && decisions.position[row] < start + per; row++) {
      if (!matches(row, cursor)) continue;
      const label = trace.labelOf(row, cursor);
      if (label === NONE) open++;
      else if (labels.label[label] === decisions.label[row]) right++;
      else wrong++;
      if (label !== NONE) explained += labels.explained[label];
      if (unit < 22) continue;
      const fit = (name: string) =>
        name.length * 6.6 < unit - 3 ? name : name.slice(0, letters) + (letters > 2 ? "…" : "");
      texts.push([x(start), AXIS + CELLS / 2 + 4, fit(outline.names[decisions.label[row]])]);
      if (label !== NONE) texts.push([x(start), AXIS + CELLS * 1.5 + 4, fit(outline.names[labels.label[label]])]);
    }
    const stack = (lane: number, shares: Partial<Record<keyof typeof paths, number>>) => {
      let bottom = AXIS + (lane + 1) * CELLS - 4;
      for (const [name, items] of Object.entries(shares)) {
        const [size, across] = [(items / per) * height, unit * per - gap];
        if (items)
          paths[name as keyof typeof paths] += `M${x(start - 0.5) + gap / 2},${bottom}h${across}v${-size}h${-across}z`;
        bottom -= size;
      }
    };
    stack(0, { wrong, right, open });
    stack(1, { explained, labelled: right + wrong - explained });
  }
  return (
    <g className="cells">
      {Object.entries(paths).map(([name, path]) => (
        <path key={name} d={path} fill={`var(--${name})`} />
      ))}
      {texts.map(([left, top, text], index) => (
        <text key={index} x={left} y={top} textAnchor="middle">
          {text}
        </text>
      ))}
    </g>
  );
}
