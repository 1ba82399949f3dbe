// Gain as Continual Learning Bench measures it: runs through the same instances, beside one stateless pass over them.

import { group } from "d3-array";
import { mean, meanBy, range, sum } from "es-toolkit";
import { at } from "../../support/lists.js";
import { confidenceInterval, type Interval, studentUncertainty, withSeedVariance } from "../stats/interval.js";

export interface Instance {
  id: string;
  reward: number;
}

export interface InstanceResults {
  /** The most that an instance can earn, on average. */
  best: number;
  /** The places in a run, counted from 0, at which a variant of the task begins. */
  boundaries: number[];
  baseline: Instance[];
  /** Each in the order in which it met the instances. */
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
  /** At each place, the mean over runs. */
  gainAt: number[];
}

/** Every run must have just the baseline's instances. */
export function instanceGain({ best, boundaries, baseline, runs }: InstanceResults): InstanceGain {
  const stateless = new Map(baseline.map(({ id, reward }) => [id, reward]));
  const gains = runs.map((run) => run.map(({ id, reward }) => ({ id, value: reward - Number(stateless.get(id)) })));
  const gainAt = range(baseline.length).map((place) => meanBy(gains, (run) => at(run, place).value));
  const [n, controlReward, gain] = [baseline.length, meanBy(baseline, ({ reward }) => reward), mean(gainAt)];
  // Runs share the one stateless reward of each instance, so instances are what is independent.
  const values = [...group(gains.flat(), ({ id }) => id).values()].map((own) => ({
    value: meanBy(own, ({ value }) => value),
  }));
  const uncertainty = withSeedVariance(
    studentUncertainty([{ weight: 1, values }]),
    gains.map((run) => meanBy(run, ({ value }) => value)),
  );
  const share = (isCounted: (place: number) => boolean): number | null =>
    best - controlReward > 1e-12
      ? sum(gainAt.filter((_, place) => isCounted(place))) / n / (best - controlReward)
      : null;
  return {
    n,
    reward: controlReward + gain,
    controlReward,
    gain,
    interval: n > 1 ? confidenceInterval(uncertainty, 1, Infinity) : null,
    normalised: share(() => true),
    stability: share((place) => boundaries.includes(place)),
    plasticity: share((place) => !boundaries.includes(place)),
    gainAt,
  };
}
