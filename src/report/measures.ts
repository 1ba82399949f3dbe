// Which measures a report shows.

import type { Protocol, Wording } from "../gain/chain.js";
import { type Comparison, lossGainOf, type Measures, skillOf } from "../gain/stats/compare.js";
import { LEARNED, READ, WALK_FORWARD } from "../gain/verdict/protocols.js";
import { type Gain, judgedIn } from "./gain.js";

const LOSS_TITLE = "Loss, in nats a token";

interface ShownMeasure {
  /** Part of the file names of the measure's charts. */
  key: "balanced" | "accuracy" | "reward" | "loss";
  measure: string;
  /** What the difference from a control is called. Only the difference in the verdict's measure is the gain. */
  difference: string;
  /** Null for rows that the measure doesn't apply to. */
  of: (measures: Measures) => Comparison | null;
}

function protocolOf({ knowledge, learned }: Gain): Protocol {
  if (knowledge) return READ;
  return learned ? LEARNED : WALK_FORWARD;
}

export function wordingOf(gain: Gain): Wording {
  const { wording } = protocolOf(gain);
  if (!isByLoss(gain)) return wording;
  const counting =
    "The measure is loss in nats a token, and the gain is how far the chain lowers it. Each row counts the same.";
  if (!gain.copiedText) return { ...wording, skill: LOSS_TITLE, counting };
  return { ...wording, skill: "Loss on new text, in nats a token", counting: `${counting} Only new text is scored.` };
}

/** Whether the verdict is, or would be, in nats. */
export function isByLoss(gain: Gain): boolean {
  const judged = judgedIn(gain);
  return judged ? judged.loss !== undefined : gain.phases.every(({ cells }) => cells.every(({ loss }) => loss));
}

/** For classes the verdict's measure and the plain one, for other answers the reward, and loss where rows have it. */
export function measuresIn(gain: Gain): ShownMeasure[] {
  const cells = gain.phases.flatMap((phase) => phase.cells);
  const { skill, plain } = protocolOf(gain).wording;
  const ofRewards = (of: ShownMeasure["of"]) => (measures: Measures) => (measures.loss ? null : of(measures));
  const rewards: ShownMeasure[] = cells.some(({ labelled, formatAside }) => labelled || formatAside)
    ? [
        { key: "balanced", measure: skill, difference: "Gain", of: ofRewards(skillOf) },
        {
          key: "accuracy",
          measure: plain,
          difference: `Change in ${plain.toLowerCase()}`,
          of: ofRewards((measures) => measures),
        },
      ]
    : [{ key: "reward", measure: "Reward", difference: "Gain", of: ofRewards(skillOf) }];
  return [
    ...(cells.some(({ loss }) => !loss) ? rewards : []),
    ...(cells.some(({ loss }) => loss)
      ? [{ key: "loss" as const, measure: LOSS_TITLE, difference: "Gain, in nats a token", of: lossGainOf }]
      : []),
  ];
}
