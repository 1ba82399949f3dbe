import { stringify } from "csv-stringify/sync";
import type { Cell, Comparison } from "../gain/cells.js";
import type { Gain } from "./gain.js";

const MEASURES: Record<string, (cell: Cell) => Comparison | null> = {
  "": (cell) => cell,
  balanced: (cell) => cell.balanced,
  likelier: (cell) => cell.likelier,
  likelierBalanced: (cell) => cell.likelier.balanced,
};
const PARTS = ["reward", "controlReward", "gain", "low", "high"];

function numbers(comparison: Comparison | null): (number | null)[] {
  if (!comparison) return PARTS.map(() => null);
  const { reward, controlReward, gain, interval } = comparison;
  return [reward, controlReward, gain, ...interval].map((value) => Number(value.toFixed(6)));
}

export function gainCsv({ phases }: Gain): string {
  const measureColumns = Object.keys(MEASURES).flatMap((measure) =>
    PARTS.map((part) => (measure ? measure + part.charAt(0).toUpperCase() + part.slice(1) : part)),
  );
  const columns = [
    "phase",
    "method",
    "evalSet",
    "relation",
    "control",
    "n",
    ...measureColumns,
    "unparsed",
    "controlUnparsed",
  ];
  const rows = phases.flatMap(({ name, method, cells, unavailable }) => [
    ...cells.map((cell) => [
      ...[name, method, cell.evalSet, cell.relation, cell.control, cell.n],
      ...Object.values(MEASURES).flatMap((pick) => numbers(pick(cell))),
      ...[cell.unparsed, cell.controlUnparsed],
    ]),
    ...unavailable.map((evalSet) => [name, method, evalSet, "unavailable"]),
  ]);
  return stringify(rows, { header: true, columns });
}
