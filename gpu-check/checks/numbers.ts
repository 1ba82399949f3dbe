// Distances between lists of numbers. Lists of unequal length, or none, give NaN, which no check passes.
import { zip } from "es-toolkit";

export type Numbers = ArrayLike<number> & Iterable<number>;

export function joined(lists: Iterable<Numbers>): number[] {
  return [...lists].flatMap((list) => [...list]);
}

export function rms(values: Numbers): number {
  let squares = 0;
  for (const value of values) squares += value * value;
  return Math.sqrt(squares / values.length);
}

export function gaps(actual: Numbers, expected: Numbers): number[] {
  return zip([...actual], [...expected]).map(([value = NaN, other = NaN]) => value - other);
}

export function largest(values: number[]): number {
  return values.length > 0 ? values.reduce((most, value) => Math.max(most, Math.abs(value)), 0) : NaN;
}

export function relativeError(actual: Numbers, expected: Numbers): number {
  return rms(gaps(actual, expected)) / rms(expected);
}
