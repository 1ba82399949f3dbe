// Where a gain in accuracy comes from.
import { mean, sum } from "../support/lists.js";
import { byPeriod, type Pair } from "./pairs.js";
import { formatFreeReward, type Row } from "./prediction.js";

/** The three add up to the gain in accuracy. */
export interface Sources {
  /** From giving an answer that can be parsed. */
  format: number;
  /** From leaning towards each period's commoner label: what the same answers would earn, dealt out at random. */
  prior: number;
  /** From which filing got which answer. */
  text: number;
}

/** One side's accuracy on one period, with the format aside, and then with its answers dealt out at random too. */
function accuraciesOf(rows: Row[]): { plain: number; formatFree: number; blind: number } {
  const isUp = mean(rows.map(({ label }) => Number(label === "up")));
  const saysUp = mean(rows.map((row) => (row.label === "up" ? formatFreeReward(row) : 1 - formatFreeReward(row))));
  return {
    plain: mean(rows.map(({ reward }) => reward)),
    formatFree: mean(rows.map(formatFreeReward)),
    blind: isUp * saysUp + (1 - isUp) * (1 - saysUp),
  };
}

export function sourcesOf(pairs: readonly Pair[]): Sources {
  const periods = [...byPeriod(pairs).values()].map((own) => ({
    share: own.length / pairs.length,
    ours: accuraciesOf(own.flatMap(({ ours }) => ours)),
    theirs: accuraciesOf(own.flatMap(({ theirs }) => theirs)),
  }));
  const gainIn = (accuracy: keyof ReturnType<typeof accuraciesOf>): number =>
    sum(periods.map(({ share, ours, theirs }) => share * (ours[accuracy] - theirs[accuracy])));
  return {
    format: gainIn("plain") - gainIn("formatFree"),
    prior: gainIn("blind"),
    text: gainIn("formatFree") - gainIn("blind"),
  };
}
