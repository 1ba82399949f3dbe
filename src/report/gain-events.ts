import { scalarEvent } from "../store/run/tensorboard.js";
import type { Gain } from "./gain.js";

/** For TensorBoard. A phase's place in the chain, from 1, is its step. */
export function gainEvents({ phases }: Gain): Buffer[] {
  return phases.map(({ cells }, position) =>
    scalarEvent(
      position + 1,
      cells.flatMap((cell) =>
        Object.entries({
          gain: cell,
          balanced: cell.balanced,
          formatFreeBalanced: cell.formatFree.balanced,
          loss: cell.loss,
        }).flatMap(([name, measure]): [string, number][] =>
          measure ? [[`${name}/${cell.control}/${cell.evalSet}`, measure.gain]] : [],
        ),
      ),
    ),
  );
}
