// What trading on walk-forward answers would have summed to. It ranks signals, and is no backtest.

import { group } from "d3-array";
import { mean } from "es-toolkit";
import type { Trade } from "../filing-columns.js";
import { type ByLabel, ofLabel } from "../labels.js";
import type { Pair } from "../pairs.js";
import type { Row } from "../prediction.js";

/** Within a month, a listed company's price rarely trebles or loses nine tenths; a bad price or a missed split does. */
const PLAUSIBLE = { least: -0.9, most: 2 };

interface PnlDay {
  date: string;
  filings: number;
  /** Running sums. */
  chain: number;
  stateless: number;
  alwaysLong: number;
}

export interface Pnl {
  days: PnlDay[];
  /** How many positions were opened in each way, and how many filings have no return. */
  entries: Record<Trade["entry"] | "none", number>;
  /** Implausible returns, which the sums still include. */
  absurd: (Pick<Row, "id" | "company" | "filingDate"> & { return: number })[];
}

/** Long on a rise or a high rank, short on the opposite, and flat on any other answer or none. */
const POSITIONS: ByLabel = { up: 1, high: 1, down: -1, low: -1 };

function position(runs: Row[]): number {
  return mean(runs.map(({ answer }) => ofLabel(POSITIONS, answer ?? "")));
}

/** `pairs` must be walk-forward, and in date order. */
export function pnlOf(pairs: Pair[]): Pnl {
  const traded = pairs.flatMap((pair) => (pair.row.trade ? { ...pair, trade: pair.row.trade } : []));
  const total = { chain: 0, stateless: 0, alwaysLong: 0 };
  const days = [...group(traded, ({ row }) => String(row.filingDate))].map(([date, trades]) => {
    total.chain += mean(trades.map(({ treatment, trade }) => position(treatment) * trade.return));
    total.stateless += mean(trades.map(({ control, trade }) => position(control) * trade.return));
    total.alwaysLong += mean(trades.map(({ trade }) => trade.return));
    return { date, filings: trades.length, ...total };
  });
  const entries = { "next-close": 0, "as-labelled": 0, "before-filing": 0, none: pairs.length - traded.length };
  for (const { trade } of traded) entries[trade.entry]++;
  const absurd = traded
    .filter(({ trade }) => trade.return < PLAUSIBLE.least || trade.return > PLAUSIBLE.most)
    .map(({ row: { id, company, filingDate }, trade }) => ({ id, company, filingDate, return: trade.return }))
    .sort((a, b) => Math.abs(b.return) - Math.abs(a.return));
  return { days, entries, absurd };
}
