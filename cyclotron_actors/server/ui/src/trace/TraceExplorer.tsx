import { useQuery, useQueryClient } from "@tanstack/react-query";
import { bisectRight } from "d3-array";
import {
  ChevronFirst,
  ChevronLast,
  ChevronLeft,
  ChevronRight,
  Maximize2,
  Pause,
  Play,
  ZoomIn,
  ZoomOut,
} from "lucide-react";
import { useDeferredValue, useEffect, useEffectEvent, useMemo, useState } from "react";
import { IconButton, Loaded, Select, Tabs } from "../common/controls";
import { Key } from "../common/display";
import { count, percent, sentence } from "../components/format";
import { CurrentContext } from "./Contexts";
import { Ideas } from "./Ideas";
import { Inspector } from "./Inspector";
import { MEASURES, running, WINDOW } from "./measures";
import { Reliability } from "./Reliability";
import { ScopeContext, type TraceSource } from "./source";
import { Timeline } from "./Timeline";
import { endOf, type Filter, keyOf, type Moment, momentOf, PARTITIONS, Trace } from "./trace";
import { useViewport } from "./viewport";
import "./trace.css";

const PLAY_MS = 600;
const UNFILTERED: Filter = { label: "", partition: "", only: "" };

interface Props {
  source: TraceSource;
  classifiers: readonly string[];
  classifier: string;
  onClassifier(classifier: string): void;
  /** The cycle whose decision is inspected at first. */
  cycle?: number;
  /** Or the `seq` of an event of learning. */
  event?: number;
}

/** One explorer for a live run and for an exported file. Invalidate ["outline", source.id] to read new events. */
export function TraceExplorer(props: Props) {
  const { source, classifier } = props;
  const client = useQueryClient();
  const query = useQuery({
    queryKey: ["outline", source.id, classifier],
    queryFn: async ({ queryKey }) => {
      const known = client.getQueryData<Trace>(queryKey);
      const outline = await source.outline(classifier, known?.outline.through ?? 0);
      if (!known) return new Trace(outline);
      if (outline.through === known.outline.through) return known;
      const renumbered = outline.names.join("\n") !== known.outline.names.join("\n");
      return renumbered ? new Trace(await source.outline(classifier, 0)) : new Trace(outline, known);
    },
    structuralSharing: false,
    gcTime: 0,
  });
  // Kept here, so that a change of classifier stays at the same moment. Without one, the cursor follows the run.
  const [held, hold] = useState<number>();
  return (
    <Loaded query={query}>
      {(trace) => <Explorer key={trace.id} {...props} trace={trace} held={held} hold={hold} />}
    </Loaded>
  );
}

function Explorer({
  source,
  trace,
  held,
  hold,
  ...props
}: Props & { trace: Trace; held?: number; hold(cursor?: number): void }) {
  const [chosen, select] = useState<Moment | undefined>(() => {
    const key = trace.decisionKeys[trace.decisionAt(props.cycle ?? 0)];
    return key ? momentOf(key) : trace.marks.find(({ seq }) => seq === props.event);
  });
  const [filter, setFilter] = useState(UNFILTERED);
  const [window, setWindow] = useState(WINDOW);
  const [playing, setPlaying] = useState(false);
  const viewport = useViewport(trace.first, trace.last);
  const cursor = held ?? endOf(trace.last);
  const now = momentOf(cursor).position;
  const series = useMemo(() => running(trace, window), [trace, window]);
  const newest = trace.decisionKeys[bisectRight(trace.decisionKeys, cursor) - 1];
  const selected = chosen && keyOf(chosen) <= cursor ? chosen : newest ? momentOf(newest) : undefined;
  const scope = useMemo(() => ({ source, trace, cursor, select }), [source, trace, cursor]);
  const settled = useDeferredValue(scope);

  function seek(key: number, inspect = false) {
    hold(key >= endOf(trace.last) ? undefined : key);
    select(inspect ? momentOf(key) : undefined);
    viewport.reveal(momentOf(key).position);
  }
  function step(direction: 1 | -1) {
    const key = trace.step(cursor, direction, filter);
    if (key !== undefined) seek(key, true);
    else if (direction > 0) {
      setPlaying(false);
      hold(undefined);
    }
  }
  const advance = useEffectEvent(() => step(1));
  useEffect(() => {
    const timer = playing ? setInterval(advance, PLAY_MS) : undefined;
    return () => clearInterval(timer);
  }, [playing]);
  function play() {
    if (!playing && held === undefined) seek(endOf(trace.first - 1));
    setPlaying(!playing);
  }

  const narrow = (name: keyof Filter, label: string, all: string, options: (string | [string, string])[]) => (
    <Select
      label={label}
      value={filter[name]}
      options={[["", all], ...options]}
      onChange={(value) => setFilter({ ...filter, [name]: value })}
    />
  );
  const labelRow = bisectRight(trace.labelKeys, cursor) - 1;
  const panels = useMemo(
    () => (
      <Tabs
        label="At the cursor"
        tabs={{ Reliability: <Reliability window={window} />, Ideas: <Ideas />, Context: <CurrentContext /> }}
      />
    ),
    [window],
  );
  const { position, seq } = selected ?? { position: 0, seq: 0 };
  const inspector = useMemo(() => <Inspector moment={{ position, seq }} />, [position, seq]);
  return (
    <ScopeContext value={scope}>
      <div className="explorer">
        <div className="stack explorer-main">
          <section className="card stack tight" aria-label="Timeline">
            <div className="row spread">
              <div className="row">
                <Select label="Classifier" value={trace.id} options={props.classifiers} onChange={props.onClassifier} />
                <span className="muted">{trace.outline.classifier.question}</span>
              </div>
              <div className="row">
                {narrow("only", "Events", "All events", [
                  ["mistakes", "Mistakes"],
                  ["explained", "Explained"],
                  ["learning", "Learning only"],
                ])}
                {narrow("label", "Label", "Any label", trace.outline.names)}
                {narrow("partition", "Partition", "Any partition", PARTITIONS)}
              </div>
            </div>
            <div className="row">
              <div className="row joined">
                <IconButton icon={ChevronFirst} label="To the start" onClick={() => seek(endOf(trace.first - 1))} />
                <IconButton icon={ChevronLeft} label="Previous event" onClick={() => step(-1)} />
                <IconButton icon={playing ? Pause : Play} label={playing ? "Pause" : "Play"} onClick={play} />
                <IconButton icon={ChevronRight} label="Next event" onClick={() => step(1)} />
                <IconButton icon={ChevronLast} label="To the end" onClick={() => seek(endOf(trace.last))} />
              </div>
              <input
                className="grow"
                type="range"
                aria-label="Cursor"
                min={trace.first - 1}
                max={trace.last}
                value={now}
                onChange={(event) => seek(endOf(event.target.valueAsNumber))}
              />
              <output className="muted number" aria-live="off">
                Cycle {count(now)} of {count(trace.last)}
              </output>
              <div className="row joined">
                <IconButton icon={ZoomOut} label="Zoom out" onClick={() => viewport.zoomBy(1 / 3, position)} />
                <IconButton icon={ZoomIn} label="Zoom in" onClick={() => viewport.zoomBy(3, position)} />
                <IconButton icon={Maximize2} label="Fit all cycles" onClick={viewport.fit} />
              </div>
            </div>
            <Timeline viewport={viewport} filter={filter} series={series} selected={selected} seek={seek} />
            <div className="row spread legend">
              <div className="row">
                {MEASURES.map((name) => (
                  <Key key={name} colour={name}>
                    {sentence(name)} <b>{percent(series[name][labelRow], 1)}</b>
                  </Key>
                ))}
                <Select
                  label="Measured on"
                  value={String(window)}
                  onChange={(value) => setWindow(Number(value))}
                  options={[
                    ["50", "last 50 reviews"],
                    [String(WINDOW), `last ${WINDOW} reviews`],
                    ["Infinity", "all reviews so far"],
                  ]}
                />
              </div>
              <div className="row">
                <Key colour="right">right</Key>
                <Key colour="wrong">wrong</Key>
                <Key colour="open">no label</Key>
                <Key colour="explained">explained</Key>
              </div>
            </div>
          </section>
          <section className="card" aria-label="At the cursor">
            <ScopeContext value={settled}>{panels}</ScopeContext>
          </section>
        </div>
        <section className="card stack inspector" aria-label="Inspector">
          {selected ? inspector : <p className="muted">Nothing had been decided at the cursor.</p>}
        </section>
      </div>
    </ScopeContext>
  );
}
