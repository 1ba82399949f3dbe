import { group } from "d3-array";
import { uniq } from "es-toolkit";
import { draw, shuffled } from "../../support/random.js";
import { capped } from "../sampling.js";
import type { UsableFiling } from "./collect.js";
import { periodOf } from "./periods.js";
import type { DataSettings } from "./settings.js";

export interface PeriodSplit {
  /** Training filings whose label became known in this period. Some were filed in the one before. */
  labelled: UsableFiling[];
  /** Training filings filed in this period. */
  filed: UsableFiling[];
  heldOut: UsableFiling[];
  /** Filings of this period that the caps left out. */
  overCap: { train: number; eval: number };
}

/** A filing's side depends on the seed and its own id alone, so adding filings moves no other. */
export function isHeldOut(id: string, share: number, seed: number): boolean {
  return draw(seed, "side", id) < share;
}

function withShuffledLabels(side: UsableFiling[], settings: DataSettings, seed: number): UsableFiling[] {
  // Among filings whose labels become known together, so that the placebo can't see the future either.
  const groupOf = (example: UsableFiling): string =>
    [example.filingDate, example.labelDate].map((date) => periodOf(date, settings.period)).join();
  const donors = new Map([...group(side, groupOf)].map(([key, own]) => [key, shuffled(own, seed, "labels", key)]));
  return side.map((example) => {
    const { label, return: change, trade } = donors.get(groupOf(example))?.pop() ?? example;
    return { ...example, label, return: change, trade };
  });
}

/** By period, in order. */
export function split(examples: UsableFiling[], settings: DataSettings, seed: number): Map<string, PeriodSplit> {
  const sides = group(examples, (example) => isHeldOut(example.id, settings.heldOut, seed));
  const byPeriod = (heldOut: boolean, date: "filingDate" | "labelDate"): Map<string, UsableFiling[]> => {
    const side = sides.get(heldOut) ?? [];
    const labelled = settings.shuffleLabels ? withShuffledLabels(side, settings, seed) : side;
    return group(labelled, (example) => periodOf(example[date], settings.period));
  };
  const [labelled, filed, heldOut] = [
    byPeriod(false, "labelDate"),
    byPeriod(false, "filingDate"),
    byPeriod(true, "filingDate"),
  ];
  const over = (side: UsableFiling[] = [], cap = Infinity): number => Math.max(0, side.length - cap);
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
