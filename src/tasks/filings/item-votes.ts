// `data.itemByItem`: each item of a filing is asked separately, and the answers vote.

import { group } from "d3-array";
import { meanBy, range } from "es-toolkit";
import type { Judged } from "../../core/scoring.js";
import { at } from "../../support/lists.js";
import { ABSTAIN, type Marked, vote } from "../scoring/scorer.js";

/** In each sample, the items that gave a label vote. */
function combineVotes(items: Marked[], labels: string[]): Marked {
  const { truth, outputs } = at(items, 0);
  const isLabel = ({ answer }: Judged): boolean => answer !== null && answer !== ABSTAIN;
  const voters = items.filter(({ judged }) => judged.some(isLabel));
  const counted = voters.length > 0 ? voters : items;
  const samples = range(outputs.length);
  const votes = samples.map((sample) => {
    const answers = items.map(({ judged }) => at(judged, sample).answer);
    return vote(answers, labels);
  });
  return {
    truth: { ...truth, id: truth.filing ?? truth.id },
    outputs: samples.map((sample) => items.map((item) => `${item.truth.item}: ${item.outputs[sample]}`).join("\n")),
    judged: votes.map((answer) => ({ answer, reward: Number(answer === truth.label) })),
    shares: labels.map((_, label) => meanBy(counted, ({ shares = [] }) => at(shares, label))),
    pLabel: meanBy(items, ({ pLabel = 0 }) => pLabel),
    items: items.map(({ truth: { item = "", label }, judged }) => ({
      item,
      used: meanBy(judged, (judgement) => Number(isLabel(judgement))),
      right: meanBy(judged, ({ answer }) => Number(answer === label)),
    })),
  };
}

/** One answer for each filing. */
export function votesOfItems(items: Marked[], labels: string[]): Marked[] {
  return [...group(items, ({ truth }) => truth.filing).values()].map((ofFiling) => combineVotes(ofFiling, labels));
}
