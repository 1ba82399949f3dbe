// The KL penalty, as rows for the engine's one loss.

import { chunk, range, sum, sumBy } from "es-toolkit";
import type { Scorer, TrainingRow } from "../../engines/contract.js";
import { at } from "../../support/lists.js";
import { type Anchoring, TOP_TOKENS } from "../data/anchors.js";
import type { PenaltyScale } from "../method.js";

const UNSCALED: PenaltyScale = { weight: 1, batchSize: 1 };

/** Keeps what the likeliest tokens leave over clear of float32's rounding. */
const LEAST_REST = 1e-5;

/**
 * KL(p ‖ q) at one position, over the reference's likeliest tokens and one class for all the others, with its negated
 * derivatives by each log q. Without that class it wouldn't be zero at the start, and would sharpen the model.
 */
export function divergence(logP: number[], logQ: number[]): { value: number; weights: number[] } {
  const p = logP.map(Math.exp);
  const q = logQ.map(Math.exp);
  const pRest = Math.max(LEAST_REST, 1 - sum(p));
  const qRest = Math.max(LEAST_REST, 1 - sum(q));
  return {
    value:
      sum(p.map((pToken, token) => pToken * (at(logP, token) - at(logQ, token)))) + pRest * Math.log(pRest / qRest),
    weights: p.map((pToken, token) => pToken - (pRest / qRest) * at(q, token)),
  };
}

/** The reference's likeliest tokens as the targets of a cross-entropy. Without the model's scores, it has no value. */
function softTargetsOf(logP: number[]): { value?: number; weights: number[] } {
  const p = logP.map(Math.exp);
  return { weights: p.map((pToken) => pToken / sum(p)) };
}

/** The penalty's rows for this step, if it has any. `kl` is their mean divergence, in nats a token. */
export async function klPenalty(
  { anchors, kl: { weight, batchSize, every = 1, softTargets } }: Anchoring,
  { step, seed, penaltyScale = UNSCALED }: { step: number; seed: number; penaltyScale?: PenaltyScale | undefined },
  engine: Pick<Scorer, "score">,
): Promise<{ rows: TrainingRow[]; kl?: number } | undefined> {
  const turn = (step - 1) / every;
  if (!Number.isInteger(turn)) return undefined;
  const size = Math.min(Math.round(penaltyScale.batchSize * batchSize), anchors.length);
  // Each phase starts at another offset, so that short phases don't all see the same few anchors.
  const batch = range(size).map((row) => at(anchors, (seed + turn * size + row) % anchors.length));
  const asked = batch.map(({ tokens, likeliest }) => {
    const first = tokens.length - likeliest.length / TOP_TOKENS;
    const positions = Int32Array.from(likeliest, (_, index) => first + Math.floor(index / TOP_TOKENS));
    return { tokens: Int32Array.from(tokens), targets: { positions, tokens: Int32Array.from(likeliest) } };
  });
  const scores = softTargets ? undefined : await engine.score(asked);
  const byRow = batch.map(({ logprobs }, row) =>
    chunk(logprobs, TOP_TOKENS).map((logP, position) => {
      const logQ = scores?.[row]?.subarray(position * TOP_TOKENS, (position + 1) * TOP_TOKENS);
      return logQ ? divergence(logP, [...logQ]) : softTargetsOf(logP);
    }),
  );
  const total = byRow.flat().length;
  const rows = asked.map(({ tokens, targets }, row) => {
    const weights = Float32Array.from(
      at(byRow, row).flatMap(({ weights }) => weights),
      (slope) => (penaltyScale.weight * weight * slope) / total,
    );
    return { tokens, targets: { ...targets, weights } };
  });
  return { rows, ...(scores && { kl: sumBy(byRow.flat(), ({ value = 0 }) => value) / total }) };
}
