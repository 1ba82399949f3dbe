import { maxBy, sum } from "es-toolkit";
import { grouped } from "../support/lists.js";
import { cell, percent } from "../support/words.js";

/** A number for each class, such as its count or its probability. */
export type ByLabel = Record<string, number>;

/** Ignores inherited properties, since a user's class may be called "constructor". */
export function ofLabel(values: ByLabel, label: string): number {
  return (Object.hasOwn(values, label) && values[label]) || 0;
}

export function byLabel(labels: readonly string[], numberOf: (label: string, position: number) => number): ByLabel {
  return Object.fromEntries(labels.map((label, position) => [label, numberOf(label, position)]));
}

export function countsByLabel(labels: readonly string[], answers: readonly (string | null)[]): ByLabel {
  const byAnswer = grouped(answers, (label) => label);
  return byLabel(labels, (label) => byAnswer.get(label)?.length ?? 0);
}

export function sharesOf(counts: ByLabel): ByLabel {
  const total = sum(Object.values(counts));
  return byLabel(Object.keys(counts), (label) => ofLabel(counts, label) / (total || 1));
}

/** A tie goes to the earlier label. */
export function commonest(values: ByLabel): string | null {
  return maxBy(Object.entries(values), ([, value]) => value)?.[0] ?? null;
}

const MOST_LISTED = 4;

/** As "60% high, 40% low". Of many classes, only the commonest. */
export function sharesText(counts: ByLabel | null | undefined): string {
  const shares = Object.entries(sharesOf(counts ?? {}));
  const listed =
    shares.length > MOST_LISTED ? shares.toSorted(([, a], [, b]) => b - a).slice(0, MOST_LISTED - 1) : shares;
  const more = shares.length > listed.length ? [`${shares.length - listed.length} more`] : [];
  return [...listed.map(([label, share]) => `${percent(share)} ${cell(label, 20)}`), ...more].join(", ");
}
