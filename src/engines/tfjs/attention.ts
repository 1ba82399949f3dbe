// Attention for a block of queries at a time, recomputed for the gradient, so that memory is linear in a row's length.

import { range } from "es-toolkit";
import { at } from "../../support/lists.js";
import { type Tensor, tf } from "./library.js";
import { joinHeads, lastWidth, rowCount, splitHeads } from "./operations.js";
import type { Tape, Value } from "./tape.js";

const BLOCK = 128;
const MASKED = -1e30;

export type Span = readonly [from: number, to: number];

interface Block {
  /** These three are key heads × their queries or keys × width. */
  queries: Tensor;
  keys: Tensor;
  values: Tensor;
  weights: Tensor;
  span: Span;
  /** Cuts this block's part from heads × tokens × width, and shapes it as `queries`. */
  cut: (tensor: Tensor) => Tensor;
  /** From that shape back to heads × tokens × width. */
  uncut: (tensor: Tensor) => Tensor;
}

/** Runs `work` on each block, keeping only what it returns. */
function inBlocks(q: Tensor, k: Tensor, v: Tensor, visible: Span[][], work: (block: Block) => Tensor): Tensor {
  const heads = rowCount(q);
  const keyHeads = rowCount(k);
  const width = lastWidth(q);
  const parts = range(Math.ceil(visible.length / BLOCK)).map((index) =>
    tf.tidy(() => {
      const seen = visible.slice(index * BLOCK, (index + 1) * BLOCK);
      const from = Math.min(...seen.map((spans) => at(spans, 0)[0]));
      const to = Math.max(...seen.map((spans) => at(spans, spans.length - 1)[1]));
      const mask = new Float32Array(seen.length * (to - from)).fill(MASKED);
      for (const [query, spans] of seen.entries()) {
        for (const [start, end] of spans)
          mask.fill(0, query * (to - from) + start - from, query * (to - from) + end - from);
      }
      const cut = (tensor: Tensor): Tensor =>
        tf.reshape(tf.slice(tensor, [0, index * BLOCK, 0], [-1, seen.length, -1]), [keyHeads, -1, width]);
      const uncut = (tensor: Tensor): Tensor => tf.reshape(tensor, [heads, seen.length, width]);
      const within = (tensor: Tensor): Tensor => tf.slice(tensor, [0, from, 0], [-1, to - from, -1]);
      const queries = tf.mul(cut(q), width ** -0.5);
      const keys = within(k);
      const values = within(v);
      const scores = tf.add(tf.reshape(tf.matMul(queries, keys, false, true), [heads, -1]), tf.tensor1d(mask));
      const weights = tf.softmax(tf.reshape(scores, [keyHeads, -1, to - from]));
      return work({ queries, keys, values, weights, span: [from, to], cut, uncut });
    }),
  );
  return tf.concat(parts, 1);
}

/** Takes heads × tokens × width, and gives tokens × all heads. `visible` has each query's keys, in order. */
export function attend(tape: Tape, q: Value, k: Value, v: Value, visible: Span[][]): Value {
  const blockwise = (work: (block: Block) => Tensor): Tensor => inBlocks(q.tensor, k.tensor, v.tensor, visible, work);
  return tape.apply(
    [q, k, v],
    () => joinHeads(blockwise(({ weights, values, uncut }) => uncut(tf.matMul(weights, values)))),
    (gradient, output) => {
      const heads = rowCount(q.tensor);
      const width = lastWidth(q.tensor);
      const byHead = splitHeads(gradient, heads);
      const outputs = splitHeads(output, heads);
      // The keys' gradient and the values' are summed side by side in one tensor.
      let total = tf.keep(tf.zeros([rowCount(k.tensor), visible.length, 2 * width]));
      const gradQueries = blockwise(({ queries, keys, values, weights, span: [from, to], cut, uncut }) => {
        const blockGradient = cut(byHead);
        const gradScores = tf.mul(
          weights,
          tf.sub(tf.matMul(blockGradient, values, false, true), tf.sum(tf.mul(blockGradient, cut(outputs)), -1, true)),
        );
        const gradKeysValues = tf.concat(
          [tf.matMul(gradScores, queries, true), tf.matMul(weights, blockGradient, true)],
          2,
        );
        const sum = tf.keep(
          tf.add(
            total,
            tf.pad(gradKeysValues, [
              [0, 0],
              [from, visible.length - to],
              [0, 0],
            ]),
          ),
        );
        total.dispose();
        total = sum;
        return uncut(tf.mul(tf.matMul(gradScores, keys), width ** -0.5));
      });
      const halves = tf.split(total, 2, 2);
      total.dispose();
      return [gradQueries, ...halves].map((tensor) => () => tensor);
    },
  );
}
