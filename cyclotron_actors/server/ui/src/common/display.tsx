import * as Plot from "@observablehq/plot";
import { diffLines, diffWordsWithSpace } from "diff";
import { Fragment, type ReactNode, useEffect, useLayoutEffect, useRef, useState } from "react";

export type Tone = "good" | "bad" | "accent" | "plain";

export const Badge = ({ tone = "plain", children }: { tone?: Tone; children: ReactNode }) => (
  <span className={`badge ${tone}`}>{children}</span>
);

export const asText = (value: unknown) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));

export const Code = ({ value }: { value: unknown }) => <pre>{asText(value)}</pre>;

/** Rows whose value is absent are left out. */
export function Facts({ facts }: { facts: Record<string, ReactNode> }) {
  const known = Object.entries(facts).filter(([, value]) => value != null && value !== false && value !== "");
  return (
    <dl className="facts">
      {known.map(([name, value]) => (
        <Fragment key={name}>
          <dt>{name}</dt>
          <dd>{value}</dd>
        </Fragment>
      ))}
    </dl>
  );
}

export function ItemValues({ values, first = [] }: { values: Record<string, unknown>; first?: readonly string[] }) {
  const names = [...new Set([...first, ...Object.keys(values)])].filter((name) => Object.hasOwn(values, name));
  return (
    <dl className="item">
      {names.map((name) => (
        <div key={name}>
          <dt>{name}</dt>
          <dd dir="auto">{asText(values[name])}</dd>
        </div>
      ))}
    </dl>
  );
}

export const excerpt = (values: Record<string, unknown>, length = 160) => {
  const text = Object.values(values).map(asText).join(" · ");
  return text.length > length ? `${text.slice(0, length)}…` : text;
};

/** A heading that begins with # is of a column of numbers. */
export function Table({ head, rows, empty }: { head: string[]; rows: ReactNode[][]; empty?: string }) {
  if (!rows.length) return empty ? <p className="muted">{empty}</p> : null;
  const align = (column: number) => (head[column].startsWith("#") ? "number" : undefined);
  return (
    <table>
      <thead>
        <tr>
          {head.map((name, column) => (
            <th key={column} className={align(column)}>
              {name.replace(/^#/, "")}
            </th>
          ))}
        </tr>
      </thead>
      <tbody>
        {rows.map((cells, row) => (
          <tr key={row}>
            {cells.map((cell, column) => (
              <td key={column} className={align(column)}>
                {cell}
              </td>
            ))}
          </tr>
        ))}
      </tbody>
    </table>
  );
}

export const Bar = ({ share, tone = "accent" }: { share: number; tone?: Tone }) => (
  <span className="bar">
    <span className={tone} style={{ width: `${Math.min(share, 1) * 100}%` }} />
  </span>
);

export function TextDiff({ before, after, lines }: { before: string; after: string; lines?: boolean }) {
  const limit = { timeout: 200 };
  const parts = lines ? diffLines(before, after, limit) : diffWordsWithSpace(before, after, limit);
  return (
    <p className="diff">
      {parts ? (
        parts.map(({ added, removed, value }, index) => {
          const Tag = added ? "ins" : removed ? "del" : "span";
          return <Tag key={index}>{value}</Tag>;
        })
      ) : (
        <>
          <del>{before}</del> <ins>{after}</ins>
        </>
      )}
    </p>
  );
}

export function useWidth<T extends HTMLElement>() {
  const ref = useRef<T>(null);
  const [width, setWidth] = useState(0);
  useLayoutEffect(() => {
    const observer = new ResizeObserver(([entry]) => setWidth(entry.contentRect.width));
    if (ref.current) observer.observe(ref.current);
    return () => observer.disconnect();
  }, []);
  return [ref, width] as const;
}

export function Chart({ label, options }: { label: string; options: Plot.PlotOptions }) {
  const [ref, width] = useWidth<HTMLDivElement>();
  useEffect(() => {
    if (!width) return;
    const plot = Plot.plot({ width, style: { font: "inherit", fontSize: "11px" }, ...options });
    plot.setAttribute("aria-hidden", "true");
    ref.current?.replaceChildren(plot);
  }, [ref, width, options]);
  return <div ref={ref} className="chart" role="img" aria-label={label} style={{ height: options.height }} />;
}

export const Key = ({ colour, children }: { colour: string; children: ReactNode }) => (
  <span className="key">
    <i style={{ background: `var(--${colour})` }} />
    {children}
  </span>
);
