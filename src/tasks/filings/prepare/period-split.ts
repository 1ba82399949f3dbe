// Splits filings into training, validation and held-out sides, by period.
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

/** The period of one of its dates, unless a later period took it. */
export function takenPeriodOf(filing: UsableFiling, date: "filingDate" | "labelDate", settings: DataSettings): string {
  const period = periodOf(filing[date], settings.period);
  return filing.takenIn && filing.takenIn > period ? filing.takenIn : period;
}

/** A late filing is only learned from. The state that would answer it has already learned what came after it. */
export function onTime(filings: UsableFiling[]): UsableFiling[] {
  return filings.filter(({ takenIn }) => !takenIn);
}

function withShuffledLabels(side: UsableFiling[], settings: DataSettings, seed: number): UsableFiling[] {
  // Among filings whose labels become known together, so that the placebo can't see the future either.
  const groupOf = (example: UsableFiling): string =>
    (["filingDate", "labelDate"] as const).map((date) => takenPeriodOf(example, date, settings)).join();
  const donors = new Map([...group(side, groupOf)].map(([key, peers]) => [key, shuffled(peers, seed, "labels", key)]));
  return side.map((example) => {
    const { label, value, return: change, trade } = donors.get(groupOf(example))?.pop() ?? example;
    return { ...example, label, value, return: change, trade };
  });
}

/** The result is keyed by period, in chronological order. */
export function splitByPeriod(
  examples: UsableFiling[],
  settings: DataSettings,
  seed: number,
): Map<string, PeriodSplit> {
  const sides = group(examples, ({ id }) => sideOf(id, settings, seed));
  const filingsOn = (name: ReturnType<typeof sideOf>): UsableFiling[] => {
    const side = sides.get(name) ?? [];
    return settings.shuffleLabels ? withShuffledLabels(side, settings, seed) : side;
  };
  const byPeriod = (side: UsableFiling[], date: "filingDate" | "labelDate"): Map<string, UsableFiling[]> =>
    group(side, (example) => takenPeriodOf(example, date, settings));
  const withLabels = (side: UsableFiling[]) => side.filter(({ labelWithdrawn }) => !labelWithdrawn);
  const training = filingsOn("train");
  const classOf = classOnItsDay(onTime(training), settings);
  const asKnownThen = (filing: UsableFiling): UsableFiling =>
    filing.value === undefined ? filing : { ...filing, label: classOf(filing) ?? filing.label };
  const labelled = byPeriod(withLabels(training), "labelDate");
  const filed = byPeriod(training, "filingDate");
  const validation = byPeriod(withLabels(filingsOn("validation")), "labelDate");
  const heldOut = byPeriod(filingsOn("heldOut"), "filingDate");
  const { validation: share = 0, train: trainCap } = settings;
  // Validation keeps its proportion to the training filings, whether or not they are capped.
  const validationCap = trainCap && Math.ceil((trainCap * share) / (1 - share));
  const over = (side: UsableFiling[] = [], cap = Infinity): number => Math.max(0, side.length - cap);
  const splitOf = (period: string): PeriodSplit => ({
    labelled: capped(labelled.get(period) ?? [], settings.train, seed),
    filed: capped(filed.get(period) ?? [], settings.train, seed),
    validation: capped(validation.get(period) ?? [], validationCap, seed),
    heldOut: capped(heldOut.get(period) ?? [], settings.eval, seed),
    asKnownThen,
    overCap: { train: over(filed.get(period), settings.train), eval: over(heldOut.get(period), settings.eval) },
  });
  const periods = uniq([...labelled.keys(), ...filed.keys(), ...validation.keys(), ...heldOut.keys()]).sort();
  return new Map(periods.map((period) => [period, splitOf(period)]));
}

/** Leaves out a period in which nothing was filed, though some labels became known. */
export function periodsWithData(periods: Map<string, PeriodSplit>): string[] {
  return [...periods].filter(([, sides]) => sides.filed.length + sides.heldOut.length > 0).map(([name]) => name);
}
