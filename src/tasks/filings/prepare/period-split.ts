import { group } from "d3-array";
import { uniq } from "es-toolkit";
import { shuffled } from "../../../support/random.js";
import { capped, sideOf } from "../../sampling.js";
import { periodOf } from "../dates.js";
import type { DataSettings } from "../settings.js";
import type { UsableFiling } from "./collect.js";
import { classOnItsDay } from "./quantiles.js";

export interface PeriodSplit {
  /** Training filings whose label became known in this period. Some were filed in the one before. */
  labelled: UsableFiling[];
  /** Training filings filed in this period. */
  filed: UsableFiling[];
  /** Set aside from the training side, and like `labelled` in the period in which their label became known. */
  validation: UsableFiling[];
  heldOut: UsableFiling[];
  /** Gives a training filing the label that it had on the day its window closed, before its period was over. */
  asKnownThen: (filing: UsableFiling) => UsableFiling;
  /** Filings of this period that the caps left out. */
  overCap: { train: number; eval: number };
}

function withShuffledLabels(side: UsableFiling[], settings: DataSettings, seed: number): UsableFiling[] {
  // Among filings whose labels become known together, so that the placebo can't see the future either.
  const groupOf = (example: UsableFiling): string =>
    [example.filingDate, example.labelDate].map((date) => periodOf(date, settings.period)).join();
  const donors = new Map([...group(side, groupOf)].map(([key, own]) => [key, shuffled(own, seed, "labels", key)]));
  return side.map((example) => {
    const { label, value, return: change, trade } = donors.get(groupOf(example))?.pop() ?? example;
    return { ...example, label, value, return: change, trade };
  });
}

/** By period, in order. */
export function splitByPeriod(
  examples: UsableFiling[],
  settings: DataSettings,
  seed: number,
): Map<string, PeriodSplit> {
  const sides = group(examples, ({ id }) => sideOf(id, settings, seed));
  const [training = [], setAside = [], kept = []] = (["train", "validation", "heldOut"] as const).map((name) => {
    const side = sides.get(name) ?? [];
    return settings.shuffleLabels ? withShuffledLabels(side, settings, seed) : side;
  });
  const byPeriod = (side: UsableFiling[], date: "filingDate" | "labelDate"): Map<string, UsableFiling[]> =>
    group(side, (example) => periodOf(example[date], settings.period));
  const classOf = classOnItsDay(training, settings);
  const asKnownThen = (own: UsableFiling): UsableFiling =>
    own.value === undefined ? own : { ...own, label: classOf(own) ?? own.label };
  const [labelled, filed, heldOut] = [
    byPeriod(training, "labelDate"),
    byPeriod(training, "filingDate"),
    byPeriod(kept, "filingDate"),
  ];
  const validation = byPeriod(setAside, "labelDate");
  const { validation: share = 0, train: trainCap } = settings;
  // In the same proportion to the training filings, whether or not those are capped.
  const validationCap = trainCap && Math.ceil((trainCap * share) / (1 - share));
  const over = (side: UsableFiling[] = [], cap = Infinity): number => Math.max(0, side.length - cap);
  return new Map(
    uniq([...labelled.keys(), ...filed.keys(), ...validation.keys(), ...heldOut.keys()])
      .sort()
      .map((period) => [
        period,
        {
          labelled: capped(labelled.get(period) ?? [], settings.train, seed),
          filed: capped(filed.get(period) ?? [], settings.train, seed),
          validation: capped(validation.get(period) ?? [], validationCap, seed),
          heldOut: capped(heldOut.get(period) ?? [], settings.eval, seed),
          asKnownThen,
          overCap: { train: over(filed.get(period), settings.train), eval: over(heldOut.get(period), settings.eval) },
        },
      ]),
  );
}
