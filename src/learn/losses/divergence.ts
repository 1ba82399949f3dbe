// How far a student is from its teacher at one position, over some tokens and one bucket for all the others.

import { sum, sumBy } from "es-toolkit";
import { at } from "../../support/lists.js";

/** Keeps what the tokens leave over clear of float32's rounding. */
const LEAST_REST = 1e-6;
/** Keeps a ratio of two probabilities finite. */
const LEAST = 1e-300;

/** One class's term, and its derivative by the student's probability `q`, less any constant. */
const TERMS = {
  "jensen-shannon"(q: number, p: number) {
    const slope = Math.log((2 * q) / (q + p)) / 2;
    return { value: q * slope + (p * Math.log((2 * p) / (q + p))) / 2, slope };
  },
  "reverse-kl"(q: number, p: number) {
    const slope = Math.log(q / p);
    return { value: q * slope, slope };
  },
};

type Divergence = keyof typeof TERMS;

export const DIVERGENCES = Object.keys(TERMS) as Divergence[];

function withRest(logprobs: Iterable<number>): number[] {
  const probabilities = Array.from(logprobs, (logprob) => Math.max(LEAST, Math.exp(logprob)));
  return [...probabilities, Math.max(LEAST_REST, 1 - sum(probabilities))];
}

/**
 * `weights` are the value's negated derivatives by the student's log-probabilities, which is what an engine's one loss takes.
 * What a token gains, the bucket loses.
 */
export function diverged(
  kind: Divergence,
  student: Iterable<number>,
  teacher: Iterable<number>,
): { value: number; weights: number[] } {
  const q = withRest(student);
  const p = withRest(teacher);
  const terms = q.map((qToken, place) => TERMS[kind](qToken, at(p, place)));
  const rest = at(terms, terms.length - 1);
  return {
    value: sumBy(terms, ({ value }) => value),
    weights: terms.slice(0, -1).map(({ slope }, token) => at(q, token) * (rest.slope - slope)),
  };
}
