import { Bar, Table } from "../common/display";
import { hrefOf } from "../common/route";
import { count } from "../components/format";
import type { Limits, Usage } from "../generated/records";
import type { Authority } from "./forms";

export const dollars = (amount: number) =>
  amount.toLocaleString("en", { style: "currency", currency: "USD", maximumFractionDigits: amount < 1 ? 4 : 2 });

export const limitsOf = (authority: Authority): Limits => ({
  max_requests: authority.maxRequests,
  max_optimizer_calls: authority.maxOptimizerCalls,
  max_dollars: authority.maxDollars,
});

export const CeilingLink = ({ run, problem }: { run: string; problem?: { code: string } | null }) =>
  problem?.code === "CeilingReached" && <a href={hrefOf({ run, view: "overview" })}>See the budget.</a>;

export function Spending({ usage, limits }: { usage: Usage; limits: Limits }) {
  const row = (name: string, used: number, limit: number | null, show: (amount: number) => string) => [
    name,
    show(used),
    limit === null ? (
      <span key="none" className="muted">
        none
      </span>
    ) : (
      <span key="limit" className="meter">
        <Bar share={limit ? used / limit : 1} tone={used >= limit ? "bad" : "accent"} /> {show(limit)}
      </span>
    ),
  ];
  return (
    <>
      <Table
        head={["Kind", "#Used", "#Ceiling"]}
        rows={[
          row("Requests", usage.requests, limits.max_requests, count),
          row("Optimizer calls", usage.optimizer_calls, limits.max_optimizer_calls, count),
          row("Dollars", usage.dollars, limits.max_dollars, dollars),
        ]}
      />
      {usage.failed > 0 && <p className="muted small">{count(usage.failed, "attempt")} gave no answer.</p>}
      {usage.unpriced > 0 && (
        <p className="muted small">The dollars leave out {count(usage.unpriced, "attempt")} of unknown price.</p>
      )}
    </>
  );
}
