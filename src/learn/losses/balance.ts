// `balanceClasses`: without it, the easiest thing to learn is the commonest class.
import { sum } from "es-toolkit";
import type { Example } from "../../core/learner.js";

/**
 * Weights each row by the inverse of its class's share of its period, so that the mean weight is 1. An online phase
 * counts only the rows that it has been given so far.
 */
export function balanced(batches: Example[][], examples: Example[], isOnline: boolean): Example[][] {
  const counted = new Set<Example>();
  const periods = new Map<string, Map<string, number>>();
  function count(example: Example): void {
    if (counted.has(example)) return;
    counted.add(example);
    const classes = periods.get(example.period) ?? new Map<string, number>();
    periods.set(example.period, classes.set(example.label, (classes.get(example.label) ?? 0) + 1));
  }
  function weighed(example: Example): Example {
    const classes = periods.get(example.period) ?? new Map<string, number>();
    const weight = sum([...classes.values()]) / (classes.size * (classes.get(example.label) ?? 1));
    return { ...example, weight, rows: example.rows.map((row) => ({ ...row, weight })) };
  }
  if (!isOnline) examples.forEach(count);
  return batches.map((batch) => {
    batch.forEach(count);
    return batch.map(weighed);
  });
}
