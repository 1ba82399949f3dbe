import type { Comparison } from "../gain/cells.js";
import { CONTROLS } from "../gain/prediction.js";
import { signed, table } from "../support/words.js";
import type { Gain } from "./gain.js";

const HEADER = ["phase", "period", "", "n", "reward", "control", "gain", "balanced gain", "likelier label, balanced"];

function withInterval(comparison: Comparison | null): string {
  if (!comparison) return "one label only";
  const [low, high] = comparison.interval;
  return `${signed(comparison.gain)} (${signed(low)}, ${signed(high)})${low > 0 || high < 0 ? "*" : ""}`;
}

/** The gain as text for a terminal: one table for each control. */
export function gainTable({ phases }: Gain): string {
  const sections = CONTROLS.flatMap((control) => {
    const rows = phases.flatMap(({ name, cells, unavailable }) => [
      ...cells
        .filter((cell) => cell.control === control)
        .map((cell) => [
          ...[name, cell.evalSet, cell.relation, String(cell.n), cell.reward.toFixed(2), cell.controlReward.toFixed(2)],
          ...[cell, cell.balanced, cell.likelier.balanced].map(withInterval),
        ]),
      ...(control === "stateless" ? unavailable.map((evalSet) => [name, evalSet, "unavailable"]) : []),
    ]);
    return rows.length > 0 ? `Gain against ${control}\n${table([HEADER, ...rows])}` : [];
  });
  const notes = [
    "In brackets: paired 95% intervals. * excludes zero, as one in twenty does by chance.",
    "Plain gain also rises from learning the answer's format or the commoner label. The last column rises from neither.",
  ];
  return [...sections, notes.join("\n")].join("\n\n");
}
