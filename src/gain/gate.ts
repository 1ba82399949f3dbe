// The gate's rules: whether a state did harm, and whether it learned anything.

import { uniq } from "es-toolkit";
import { at } from "../support/lists.js";
import type { Pair } from "./pairs.js";
import type { Prediction } from "./prediction.js";
import { changeIn, FEWEST_ROWS, paired, type Validated } from "./selection.js";
import type { Comparison } from "./stats/compare.js";
import { hasLoss } from "./stats/loss.js";

export const REQUIREMENTS = ["no-harm", "gain", "clear-gain"] as const;

export type Requirement = (typeof REQUIREMENTS)[number];

/** The default margins: in nats on plain text, whose loss moves little; in nats on answers; and in reward. */
export const MARGINS = { text: 0.05, loss: 0.2, reward: 0.1 };
/** In nats a token. A rise this large is refused even where it isn't significant. */
const RUINOUS_LOSS = 2;
/** In nats a token or in reward. A smaller gain may be rounding. */
const LEAST_GAIN = 0.001;

/** A significant change for the worse. Its gain is negative. */
export interface Harm extends Pick<Comparison, "gain" | "interval" | "unit"> {
  /** The periods, or the probe, whose rows showed it. */
  periods: string[];
  rows: number;
  margin: number;
}

export interface HarmTest {
  pairs: Pair[];
  margin: number;
}

/** The first test that is worse by more than its margin, and significantly so after a Bonferroni correction. */
export function harmIn(tests: HarmTest[], correctedFor = tests.length): Harm | null {
  for (const { pairs, margin } of tests.filter((test) => test.pairs.length > 0)) {
    const { gain, interval, unit } = changeIn(pairs, correctedFor);
    if (gain >= -margin || !(interval[1] < 0 || (unit && gain < -RUINOUS_LOSS))) continue;
    const periods = uniq(pairs.map(({ treatment }) => at(treatment, 0).evalSet));
    return { periods, rows: pairs.length, gain, interval, ...(unit && { unit }), margin };
  }
  return null;
}

function isEnough(pairs: Pair[]): boolean {
  return pairs.length >= FEWEST_ROWS[hasLoss(pairs) ? "loss" : "reward"];
}

/** Small periods count as one, since an interval widens with each period that it is stratified by. */
function pooled(periods: Pair[][]): Pair[] {
  return periods.flatMap((pairs) =>
    isEnough(pairs) ? pairs : pairs.map((pair) => ({ ...pair, row: { ...pair.row, evalSet: "" } })),
  );
}

function pairsByPeriod(trained: Validated, incoming: Validated): { current: Pair[]; earlier: Pair[][] } {
  return {
    current: paired(trained.current, incoming.current),
    earlier: trained.earlier.map((predictions, place) => paired(predictions, at(incoming.earlier, place))),
  };
}

/**
 * Tests the current period, the earlier ones pooled, and each earlier one. A period with too few rows to be tested
 * alone is only in the pool.
 */
export function validationHarm(trained: Validated, incoming: Validated, margin: number): Harm | null {
  const { current, earlier } = pairsByPeriod(trained, incoming);
  const pool = pooled(isEnough(current) ? earlier : [...earlier, current]);
  const poolIsOnePeriod = earlier.some((pairs) => isEnough(pairs) && pairs.length === pool.length);
  const sets = [
    ...[current].filter(isEnough),
    ...(pool.length > 0 && !poolIsOnePeriod ? [pool] : []),
    ...earlier.filter(isEnough),
  ];
  return harmIn(sets.map((pairs) => ({ pairs, margin })));
}

interface ProbeAnswers extends Record<"trained" | "incoming" | "base", Prediction[]> {
  margin: number;
}

/**
 * Harms that are each within the margin show against the base once they add up. A phase that does no worse than its
 * incoming state passes that test, or nothing could follow a state that was already past the margin.
 */
export function probeHarm(probes: ProbeAnswers[]): (Harm & { against: "incoming" | "base" }) | null {
  const declined = probes.filter(({ trained, incoming }) => changeIn(paired(trained, incoming)).gain < -LEAST_GAIN);
  for (const against of ["incoming", "base"] as const) {
    const tests = declined.map((probe) => ({ pairs: paired(probe.trained, probe[against]), margin: probe.margin }));
    const harm = harmIn(tests, 2 * probes.length);
    if (harm) return { ...harm, against };
  }
  return null;
}

/** What a state's learning is judged by. `losses` are further rows, on which any learning lowers the loss. */
interface Evidence extends Validated {
  losses: Prediction[];
}

/**
 * A gain on the current period counts, and so does one on all the periods pooled. Only `clear-gain` asks for
 * significance, which on few rows would refuse most phases that did learn.
 */
export function meets(requirement: Exclude<Requirement, "no-harm">, trained: Evidence, incoming: Evidence): boolean {
  const { current, earlier } = pairsByPeriod(trained, incoming);
  const all = pooled([...earlier, current]);
  const sets = [current, ...(all.length > current.length ? [all] : [])].filter((pairs) => pairs.length > 0);
  if (requirement === "clear-gain") return sets.some((pairs) => changeIn(pairs, sets.length).interval[0] > 0);
  const losses = paired(trained.losses, incoming.losses);
  // A few rewards that didn't rise are no sign that nothing was learned.
  if (losses.length === 0 && !isEnough(current)) return true;
  return [...sets, losses].some((pairs) => pairs.length > 0 && changeIn(pairs).gain > LEAST_GAIN);
}
