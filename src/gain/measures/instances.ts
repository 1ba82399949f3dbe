// Gain as Continual Learning Bench measures it: runs through the same instances, beside one stateless pass over them.

import { group } from "d3-array";
import { mean, meanBy, range, sum } from "es-toolkit";
import { at } from "../../support/lists.js";
import { confidenceInterval, type Interval, studentEstimate, withSeedVariance } from "../stats/interval.js";

interface Instance {
  id: string;
  reward: number;
}

interface InstanceResults {
  /** The most that an instance can earn, on average. */
  best: number;
  /** The positions in a run, counted from 0, at which a variant of the task begins. */
  boundaries: number[];
  baseline: Instance[];
  /** Each run lists the instances in the order in which it met them. */
  runs: Instance[][];
}

export interface InstanceGain {
  n: number;
  reward: number;
  controlReward: number;
  gain: number;
  /** Null for a single instance. */
  interval: Interval | null;
  /** The gain as a share of what there was to gain. The next two are its parts. All are null if there was nothing. */
  normalised: number | null;
  /** Earned on the first instance of each variant, where only earlier variants can have helped. */
  stability: number | null;
  /** Earned on all the others. */
  plasticity: number | null;
  /** At each position, the mean over runs. */
  gainAt: number[];
}

/** Every run must have just the baseline's instances. */
export function instanceGain({ best, boundaries, baseline, runs }: InstanceResults): InstanceGain {
  const stateless = new Map(baseline.map(({ id, reward }) => [id, reward]));
  const gains = runs.map((run) => run.map(({ id, reward }) => ({ id, value: reward - Number(stateless.get(id)) })));
  const gainAt = range(baseline.length).map((position) => meanBy(gains, (run) => at(run, position).value));
  const n = baseline.length;
  const controlReward = meanBy(baseline, ({ reward }) => reward);
  const gain = mean(gainAt);
  // Runs share the one stateless reward of each instance, so the instance is the independent unit.
  const values = [...group(gains.flat(), ({ id }) => id).values()].map((differences) => ({
    value: meanBy(differences, ({ value }) => value),
  }));
  const estimate = withSeedVariance(
    studentEstimate([{ weight: 1, values }]),
    gains.map((run) => meanBy(run, ({ value }) => value)),
  );
  const share = (isCounted: (position: number) => boolean): number | null =>
    best - controlReward > 1e-12
      ? sum(gainAt.filter((_, position) => isCounted(position))) / n / (best - controlReward)
      : null;
  return {
    n,
    reward: controlReward + gain,
    controlReward,
    gain,
    interval: n > 1 ? confidenceInterval(estimate, 1, Infinity) : null,
    normalised: share(() => true),
    stability: share((position) => boundaries.includes(position)),
    plasticity: share((position) => !boundaries.includes(position)),
    gainAt,
  };
}
