// A gain in words, whatever its unit.

import { clamp } from "es-toolkit";
import { signed, withInterval } from "../../support/words.js";
import type { Comparison } from "./compare.js";

/** Three decimals, or as many more as it takes for a small change not to print as none. */
export function signedNats(value: number): string {
  const decimals = value === 0 ? 3 : clamp(1 - Math.floor(Math.log10(Math.abs(value))), 3, 7);
  return signed(value, decimals);
}

export function gainFormat({ unit }: Pick<Comparison, "unit">): (gain: number) => string {
  return unit ? signedNats : (gain) => signed(gain);
}

/** One side's reward or loss. */
export function scoreText(value: number, { unit }: Pick<Comparison, "unit">): string {
  return value.toFixed(unit ? 3 : 2);
}

/** For a table, whose header has the unit. */
export function gainText(own: Pick<Comparison, "gain" | "interval" | "unit">): string {
  return withInterval(own.gain, own.interval, gainFormat(own));
}

/** For a sentence. */
export function gainWithUnit(own: Pick<Comparison, "gain" | "interval" | "unit">): string {
  return gainText(own) + (own.unit ? " nats a token" : "");
}
