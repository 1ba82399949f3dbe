// From final states to log-probabilities, a few positions at a time: never tokens × vocabulary.

import { group } from "d3-array";
import { range, uniq } from "es-toolkit";
import { at } from "../../support/lists.js";
import type { Targets } from "../contract.js";
import { HEAD } from "../in-process/architecture.js";
import { rowsIn } from "../in-process/decode.js";
import { type Tensor, tf } from "./library.js";
import { rowCount } from "./operations.js";
import { type Run, startsOf } from "./stack.js";
import { addGradient, type Value } from "./tape.js";

const MOST_LOGITS = 2 ** 23;

/** A pack's targets: each one's token, and its row among the `wanted` positions. */
export interface PackTargets {
  wanted: Int32Array;
  rows: number[];
  tokens: number[];
}

export function packTargets(rows: { tokens: Int32Array; targets: Targets }[]): PackTargets {
  const starts = startsOf(rows.map(({ tokens }) => tokens.length));
  const places = rows.flatMap(({ targets }, row) =>
    [...targets.positions].map((position) => at(starts, row) + position),
  );
  const rowAt = new Map(uniq(places).map((place, row) => [place, row]));
  return {
    wanted: Int32Array.from(rowAt.keys()),
    rows: places.map((place) => rowAt.get(place) ?? 0),
    tokens: rows.flatMap(({ targets }) => [...targets.tokens]),
  };
}

function chunkRowsOf({ model }: Run): number {
  return Math.ceil(MOST_LOGITS / model.architecture.vocabulary);
}

async function forEachChunk(
  states: Tensor,
  run: Run,
  work: (logprobs: Tensor, chunkStates: Tensor, chunk: number) => void,
): Promise<void> {
  const chunkRows = chunkRowsOf(run);
  for (const chunk of range(Math.ceil(rowCount(states) / chunkRows))) {
    tf.tidy(() => {
      const chunkStates = tf.slice(
        states,
        [chunk * chunkRows, 0],
        [Math.min(chunkRows, rowCount(states) - chunk * chunkRows), -1],
      );
      const logits = tf.matMul(chunkStates, run.model.get(HEAD).tensor, false, true);
      work(tf.sub(logits, tf.logSumExp(logits, 1, true)), chunkStates, chunk);
    });
    await run.pause(0);
  }
}

export async function distributions({ tensor }: Value, run: Run): Promise<Float32Array[]> {
  const rows: Float32Array[] = [];
  await forEachChunk(tensor, run, (logprobs) =>
    rows.push(...rowsIn(logprobs.dataSync<"float32">(), run.model.architecture.vocabulary)),
  );
  return rows;
}

/** Each target's log-probability. With `weights`, it also gives the states and the head the gradient of −Σ weight · that. */
export async function scoreTargets(
  states: Value,
  { rows, tokens }: PackTargets,
  run: Run,
  weights?: number[],
): Promise<Float32Array> {
  const chunkRows = chunkRowsOf(run);
  const head = run.model.get(HEAD);
  const { vocabulary } = run.model.architecture;
  const byChunk = group(rows.keys(), (target) => Math.floor(at(rows, target) / chunkRows));
  const scores = new Float32Array(rows.length);
  const gradients = [] as Tensor[];
  try {
    await forEachChunk(states.tensor, run, (logprobs, chunkStates, chunk) => {
      const targets = byChunk.get(chunk) ?? [];
      const places = tf.tensor1d(
        targets.map((target) => (at(rows, target) % chunkRows) * vocabulary + at(tokens, target)),
        "int32",
      );
      const picked = tf.gather(tf.reshape(logprobs, [-1]), places).dataSync();
      for (const [index, target] of targets.entries()) scores[target] = at(picked, index);
      if (!weights) return;
      const spread = tf.scatterND(
        tf.reshape(places, [-1, 1]),
        tf.tensor1d(targets.map((target) => at(weights, target))),
        [logprobs.size],
      );
      const targetWeights = tf.reshape(spread, logprobs.shape);
      const gradLogits = tf.sub(tf.mul(tf.exp(logprobs), tf.sum(targetWeights, 1, true)), targetWeights);
      gradients.push(tf.keep(tf.matMul(gradLogits, head.tensor)));
      if (head.wantsGradient) addGradient(head, tf.matMul(gradLogits, chunkStates, true));
    });
    if (gradients.length > 0) tf.tidy(() => addGradient(states, tf.concat(gradients)));
    return scores;
  } finally {
    tf.dispose(gradients);
  }
}
