// The KL penalty, as rows for the engine's one loss.

import { chunk, range, sum, sumBy } from "es-toolkit";
import type { Scorer, TrainingRow } from "../../engines/contract.js";
import { at } from "../../support/lists.js";
import { type Anchoring, TOP_TOKENS } from "../data/anchors.js";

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

/** The penalty's rows for this step's batch of anchors. `kl` is their mean divergence, in nats a token. Undefined between penalties. */
export async function klPenalty(
  { anchors, kl: { weight, batchSize, every = 1 } }: Anchoring,
  { step, seed }: { step: number; seed: number },
  engine: Pick<Scorer, "score">,
): Promise<{ rows: TrainingRow[]; kl: number } | undefined> {
  const turn = (step - 1) / every;
  if (!Number.isInteger(turn)) return undefined;
  const size = Math.min(batchSize, anchors.length);
  // Each phase starts at another offset, so that short phases don't all see the same few anchors.
  const batch = range(size).map((row) => at(anchors, (seed + turn * size + row) % anchors.length));
  const asked = batch.map(({ tokens, likeliest }) => {
    const first = tokens.length - likeliest.length / TOP_TOKENS;
    const positions = Int32Array.from(likeliest, (_, index) => first + Math.floor(index / TOP_TOKENS));
    return { tokens: Int32Array.from(tokens), targets: { positions, tokens: Int32Array.from(likeliest) } };
  });
  const byRow = (await engine.score(asked)).map((scores, row) =>
    chunk(at(batch, row).logprobs, TOP_TOKENS).map((logP, position) =>
      divergence(logP, [...scores.subarray(position * TOP_TOKENS, (position + 1) * TOP_TOKENS)]),
    ),
  );
  const total = byRow.flat().length;
  const rows = asked.map(({ tokens, targets }, row) => {
    const weights = Float32Array.from(
      at(byRow, row).flatMap(({ weights }) => weights),
      (slope) => (weight * slope) / total,
    );
    return { tokens, targets: { ...targets, weights } };
  });
  return { rows, kl: sumBy(byRow.flat(), ({ value }) => value) / total };
}
