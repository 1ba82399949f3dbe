// gain@t: each row answered by the state of its moment, beside the stateless model.
import { meanBy } from "es-toolkit";
import type { Chain } from "../chain.js";
import { against, type Pair } from "../pairs.js";
import { plainReward, type Reward } from "../prediction.js";
import type { IntervalOptions } from "../stats/inference.js";
import { hasLoss } from "../stats/loss.js";
import { type Pooled, pooled } from "./cells.js";

export interface OnlineGain extends Pooled {
  /** The stateful reward minus the stateless one, or the loss saved, on each row in turn. */
  gainAt: number[];
}

/** In the order in which they were answered. */
export function onlinePairs({ phases }: Chain): Pair[] {
  return phases.flatMap(({ online }) => against("stateless", online));
}

export function onlineGain(chain: Chain, inference: IntervalOptions): OnlineGain | null {
  const pairs = onlinePairs(chain);
  const scoreOf: Reward = hasLoss(pairs) ? ({ loss = 0 }) => -loss : plainReward;
  const gainAt = pairs.map(({ ours, theirs }) => meanBy(ours, scoreOf) - meanBy(theirs, scoreOf));
  return pairs.length > 0 ? { ...pooled(pairs, inference), gainAt } : null;
}
