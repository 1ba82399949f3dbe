// From the log-probabilities of a case's targets to its losses.

import { chunk, mean } from "es-toolkit";
import type { ChatTokenizer } from "../core/chat/tokenizer.js";
import type { Answer, Case } from "../core/task.js";

/** For a text that says what it has copied: the spans of its targets that reach into those characters. */
export async function copiedTargets(row: Case, tokenizer: ChatTokenizer) {
  if ("messages" in row || !row.copied) return undefined;
  const { spans } = await tokenizer.encodeSpans(tokenizer.asPlainText(row.content_split), row.copied);
  // Nothing predicts a row's first token, which is the text's own unless BOS comes before it.
  const shift = tokenizer.textStart.length - 1;
  return spans.map(([start, end]) => ({ start: Math.max(0, start + shift), end: end + shift }));
}

function lossOn(logprobs: (number | null)[]): number | null {
  const counted = logprobs.filter((logprob) => logprob !== null);
  return counted.length > 0 ? -mean(counted) : null;
}

/** The `copied` targets are left out of the loss, and of that for each `positionTokens` targets. */
export function lossesOf(
  logprobs: number[],
  copied: Awaited<ReturnType<typeof copiedTargets>>,
  positionTokens: number | undefined,
): Pick<Answer, "loss" | "lossByPosition" | "split"> {
  const ofNew: (number | null)[] = [...logprobs];
  for (const { start, end } of copied ?? []) ofNew.fill(null, start, end);
  const ofCopied = logprobs.filter((_, target) => ofNew[target] === null);
  const wholeLoss = -mean(logprobs);
  const tokenCounts = { newTokens: logprobs.length - ofCopied.length, copiedTokens: ofCopied.length };
  return {
    loss: lossOn(ofNew) ?? wholeLoss,
    ...(positionTokens && { lossByPosition: chunk(ofNew, positionTokens).map(lossOn) }),
    ...(copied && { split: { ...tokenCounts, copiedLoss: lossOn(ofCopied), wholeLoss } }),
  };
}
