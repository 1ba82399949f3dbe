// What a verdict on new text leaves out: the text that was copied from earlier filings.

import { sumBy } from "es-toolkit";
import { counted, percent } from "../../support/words.js";
import type { Chain } from "../chain.js";
import { hasNewText, RUN_WORDS } from "../prediction.js";
import { lossGainOf } from "../stats/compare.js";
import { gainWithUnit } from "../stats/format.js";
import type { IntervalOptions } from "../stats/interval.js";
import { forwardPairs, type WalkForward, walkForwardOf } from "./walk-forward.js";

export interface CopiedText {
  /** Of the tokens in the verdict's rows, counting the rows that have no new text. */
  share: number;
  rowsWithoutNewText: number;
  /** As `walkForward`, but on the copied tokens alone. Null if there are none. */
  copied: WalkForward | null;
  /** The same on all tokens. */
  whole: WalkForward | null;
}

/** The chain with another of each row's losses in place of the loss on new text. Rows that lack it are left out. */
function measuredBy(chain: Chain, measure: "copiedLoss" | "wholeLoss"): Chain {
  const phases = chain.phases.map((phase) => ({
    ...phase,
    forward: [...phase.forward, ...(phase.forwardWithoutNewText ?? [])].flatMap((row) => {
      const loss = row.split?.[measure] ?? null;
      return loss === null ? [] : { ...row, loss, reward: Math.exp(-loss) };
    }),
  }));
  return { ...chain, phases };
}

/** Undefined unless the verdict's rows are texts whose copied part is known. */
export function copiedTextOf(chain: Chain, options: IntervalOptions): CopiedText | undefined {
  const whole = measuredBy(chain, "wholeLoss");
  const rows = forwardPairs(whole).map(({ row }) => row);
  if (rows.length === 0) return undefined;
  const tokens = (part: "newTokens" | "copiedTokens"): number => sumBy(rows, ({ split }) => split?.[part] ?? 0);
  return {
    share: tokens("copiedTokens") / (tokens("copiedTokens") + tokens("newTokens")),
    rowsWithoutNewText: rows.filter((row) => !hasNewText(row)).length,
    copied: walkForwardOf(measuredBy(chain, "copiedLoss"), options),
    whole: walkForwardOf(whole, options),
  };
}

export function copiedTextNote({ share, rowsWithoutNewText, copied, whole }: CopiedText): string {
  const onCopied = copied && lossGainOf(copied);
  const onWhole = whole && lossGainOf(whole);
  if (!onCopied || !onWhole) return `No run of ${RUN_WORDS} words is in an earlier filing, so all the text is new.`;
  const sentences = [
    `${percent(share)} of the tokens are copied: they lie in runs of ${RUN_WORDS} words that an earlier filing has.`,
    `The verdict leaves them out. On them the gain is ${gainWithUnit(onCopied)}, and on all tokens ${gainWithUnit(onWhole)}.`,
  ];
  if (rowsWithoutNewText > 0) sentences.push(`Left out as wholly copied: ${counted(rowsWithoutNewText, "filing")}.`);
  return sentences.join(" ");
}
