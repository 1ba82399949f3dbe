import type { JSX } from "preact";
import type { Pnl } from "../../gain/measures/pnl.js";
import { counted, listed, percent } from "../../support/words.js";
import type { Analysis } from "../analysis.js";

const MOST_NAMED = 5;

const ENTRIES: Record<keyof Pnl["entries"], string> = {
  "next-close": "entered at the first close after the filing day",
  "as-labelled":
    "entered where the label's own window opens, for want of prices, which may be before the filing was public",
  "before-filing":
    "entered the day before the filing, as the data set's returns are, which includes a move that nobody could trade",
  none: "left out for having no return",
};

export function PnlNotes({ analysis: { pnl, first } }: { analysis: Analysis }): JSX.Element {
  const entries = (Object.keys(ENTRIES) as (keyof typeof ENTRIES)[]).filter((entry) => pnl.entries[entry] > 0);
  const named = pnl.absurd
    .slice(0, MOST_NAMED)
    .map((row) => `${row.company ?? row.id} on ${row.filingDate} (${percent(row.return)})`);
  const { benchmark } = first.recipe.data;
  return (
    <>
      <p>
        Long on up or high, short on down or low, flat on any other answer. Overlapping returns are added and costs
        ignored, so this ranks signals and is no backtest.{" "}
        {entries.map((entry) => `${counted(pnl.entries[entry], "filing")} ${ENTRIES[entry]}.`).join(" ")}
        {typeof benchmark === "string" && ` Returns are in excess of ${benchmark}.`}
      </p>
      {named.length > 0 && (
        <p class="warning">
          These sums include {counted(pnl.absurd.length, "absurd return")}, likelier from a bad price or a missed split
          than real. Largest first: {listed(named)}.
        </p>
      )}
    </>
  );
}
