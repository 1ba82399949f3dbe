// A gain in words, whatever its unit.

import { clamp } from "es-toolkit";
import { signed, withInterval } from "../../support/words.js";
import type { Comparison } from "./compare.js";

export const NATS =
  "A nat is the unit of loss: minus the natural logarithm of the probability that the model gave the right token. " +
  "A loss that is 0.1 lower makes that token about 10% likelier.";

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
export function gainText(comparison: Pick<Comparison, "gain" | "interval" | "unit">): string {
  return withInterval(comparison.gain, comparison.interval, gainFormat(comparison));
}

export function unitOf({ unit }: Pick<Comparison, "unit">): string {
  return unit ? " nats a token" : "";
}

/** For a sentence. */
export function gainWithUnit(comparison: Pick<Comparison, "gain" | "interval" | "unit">): string {
  return gainText(comparison) + unitOf(comparison);
}

/** The minimum detectable gain, or null if it is as large as any gain could be. */
export function detectableText(skill: Comparison): string | null {
  const most = skill.unit ? Math.max(skill.reward, skill.controlReward) : (skill.span ?? 1);
  return skill.detectable < most ? gainFormat(skill)(skill.detectable).slice(1) : null;
}
