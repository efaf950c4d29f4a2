import { scaleLinear } from "d3-scale";
import { select } from "d3-selection";
import { type D3ZoomEvent, zoom, zoomIdentity } from "d3-zoom";
import { useEffect, useState } from "react";
import { useWidth } from "../common/display";

const FEWEST_CYCLES = 4;
type Span = [from: number, to: number];

/** The cycles on show. Dragging and sideways scrolling pan, pinching zooms, and plain scrolling is left to the page. */
export function useViewport(first: number, last: number) {
  const [ref, width] = useWidth<HTMLDivElement>();
  const [chosen, setChosen] = useState<Span | null>(null);
  const margin = Math.max(last - first, FEWEST_CYCLES) * 0.012;
  const [start, end] = [first - 0.5 - margin, Math.max(last, first + FEWEST_CYCLES) + 0.5 + margin];
  const [from, to] = chosen ?? [start, end];

  function show(centre: number, cycles: number) {
    const half = Math.max(cycles, FEWEST_CYCLES) / 2;
    const middle = Math.max(start + half, Math.min(centre, end - half));
    setChosen(half * 2 >= end - start ? null : [middle - half, middle + half]);
  }

  useEffect(() => {
    if (!ref.current || !width) return;
    const element = select(ref.current);
    const whole = scaleLinear([start, end], [0, width]);
    const gestures = zoom<HTMLDivElement, unknown>()
      .scaleExtent([1, (end - start) / FEWEST_CYCLES])
      .translateExtent([
        [0, -Infinity],
        [width, Infinity],
      ])
      .clickDistance(4)
      .filter((event) => (event.type === "wheel" ? event.ctrlKey : !event.button))
      .on("zoom", ({ transform }: D3ZoomEvent<HTMLDivElement, unknown>) =>
        setChosen(transform.k > 1.0001 ? (transform.rescaleX(whole).domain() as Span) : null),
      );
    const sideways = (event: WheelEvent) => {
      if (event.ctrlKey || Math.abs(event.deltaX) <= Math.abs(event.deltaY)) return;
      event.preventDefault();
      gestures.translateBy(element, -event.deltaX / element.property("__zoom").k, 0);
    };
    element.call(gestures).on("dblclick.zoom", null).on("wheel.pan", sideways, { passive: false });
  }, [ref, width, start, end]);

  // d3 keeps its own copy of the view on the element, and must hear of the changes that it did not make.
  useEffect(() => {
    const left = ((from - start) / (end - start)) * width;
    select(ref.current).property("__zoom", zoomIdentity.scale((end - start) / (to - from)).translate(-left, 0));
  }, [ref, width, start, end, from, to]);

  const inView = (position: number) => position - 0.5 >= from && position + 0.5 <= to;
  return {
    ref,
    width,
    x: scaleLinear([from, to], [0, width]),
    zoomBy: (factor: number, near: number) => show(inView(near) ? near : (from + to) / 2, (to - from) / factor),
    reveal: (position: number) => inView(position) || show(position, to - from),
    fit: () => setChosen(null),
  };
}

export type Viewport = ReturnType<typeof useViewport>;
