import { group } from "d3-array";
import { uniq } from "es-toolkit";
import { at } from "../../support/lists.js";
import { draw, shuffled } from "../../support/random.js";
import type { Example } from "./collect.js";
import { periodOf } from "./periods.js";
import type { DataSettings } from "./settings.js";

export interface PeriodSplit {
  /** Training filings whose label became known in this period. Some were filed in the one before. */
  labelled: Example[];
  /** Training filings filed in this period. */
  filed: Example[];
  heldOut: Example[];
  /** Filings of this period that the caps left out. */
  overCap: { train: number; eval: number };
}

/** A filing's side depends on the seed and its own id alone, so adding filings moves no other. */
export function isHeldOut(id: string, share: number, seed: number): boolean {
  return draw(seed, "side", id) < share;
}

export function capped<Row extends { id: string }>(examples: Row[], cap: number | undefined, seed: number): Row[] {
  if (cap === undefined || examples.length <= cap) return examples;
  const ranked = examples.map((example) => ({ example, rank: draw(seed, "cap", example.id) }));
  const lastKept = at(
    ranked.map(({ rank }) => rank).sort((a, b) => a - b),
    cap - 1,
  );
  return ranked.filter(({ rank }) => rank <= lastKept).map(({ example }) => example);
}

function withShuffledLabels(side: Example[], settings: DataSettings, seed: number): Example[] {
  // Among filings whose labels become known together, so that the placebo can't see the future either.
  const groupOf = (example: Example): string =>
    [example.filingDate, example.labelDate].map((date) => periodOf(date, settings.period)).join();
  const donors = new Map([...group(side, groupOf)].map(([key, own]) => [key, shuffled(own, seed, "labels", key)]));
  return side.map((example) => {
    const { label, return: change, trade } = donors.get(groupOf(example))?.pop() ?? example;
    return { ...example, label, return: change, trade };
  });
}

/** By period, in order. */
export function split(examples: Example[], settings: DataSettings, seed: number): Map<string, PeriodSplit> {
  const sides = group(examples, (example) => isHeldOut(example.id, settings.heldOut, seed));
  const byPeriod = (heldOut: boolean, date: "filingDate" | "labelDate"): Map<string, Example[]> => {
    const side = sides.get(heldOut) ?? [];
    const labelled = settings.shuffleLabels ? withShuffledLabels(side, settings, seed) : side;
    return group(labelled, (example) => periodOf(example[date], settings.period));
  };
  const [labelled, filed, heldOut] = [
    byPeriod(false, "labelDate"),
    byPeriod(false, "filingDate"),
    byPeriod(true, "filingDate"),
  ];
  const over = (side: Example[] = [], cap = Infinity): number => Math.max(0, side.length - cap);
  return new Map(
    uniq([...labelled.keys(), ...filed.keys(), ...heldOut.keys()])
      .sort()
      .map((period) => [
        period,
        {
          labelled: capped(labelled.get(period) ?? [], settings.train, seed),
          filed: capped(filed.get(period) ?? [], settings.train, seed),
          heldOut: capped(heldOut.get(period) ?? [], settings.eval, seed),
          overCap: { train: over(filed.get(period), settings.train), eval: over(heldOut.get(period), settings.eval) },
        },
      ]),
  );
}
