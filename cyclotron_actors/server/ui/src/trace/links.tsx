import type { ReactNode } from "react";
import { Action } from "../common/controls";
import { useScope } from "./source";
import { type Moment, momentOf } from "./trace";

export function EventLink({ to, children }: { to?: Moment; children: ReactNode }) {
  const { select } = useScope();
  return to ? (
    <Action className="link" onClick={() => select(to)}>
      {children}
    </Action>
  ) : (
    children
  );
}

/** Plain text where the decision is outside an exported range. */
export function CycleLink({ position, children }: { position: number; children: ReactNode }) {
  const { trace } = useScope();
  const key = trace.decisionKeys[trace.decisionAt(position)];
  return <EventLink to={key ? momentOf(key) : undefined}>{children}</EventLink>;
}
