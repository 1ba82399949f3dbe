// A transformer's small operations, each with its gradient. Rows are tokens.

import { range } from "es-toolkit";
import { type Tensor, tf } from "./library.js";
import type { Tape, Value } from "./tape.js";

export const lastWidth = ({ shape }: Tensor): number => shape.at(-1) ?? 1;
export const rowCount = ({ shape }: Tensor): number => shape[0] ?? 1;

function sumOfRows(tensor: Tensor): Tensor {
  return tf.sum(tensor, range(tensor.rank - 1));
}

export function linear(tape: Tape, x: Value, weight: Value): Value {
  return tape.apply(
    [x, weight],
    () => tf.matMul(x.tensor, weight.tensor, false, true),
    (gradient) => [() => tf.matMul(gradient, weight.tensor), () => tf.matMul(gradient, x.tensor, true)],
  );
}

/** One operation, so that the adapter's wide result isn't kept. */
export function adapted(tape: Tape, x: Value, weight: Value, a: Value, b: Value, scale: number): Value {
  const narrow = (): Tensor => tf.mul(tf.matMul(x.tensor, a.tensor, false, true), scale);
  return tape.apply(
    [x, weight, a, b],
    () => tf.add(tf.matMul(x.tensor, weight.tensor, false, true), tf.matMul(narrow(), b.tensor, false, true)),
    (gradient) => {
      const inner = tf.mul(tf.matMul(gradient, b.tensor), scale);
      return [
        () => tf.add(tf.matMul(gradient, weight.tensor), tf.matMul(inner, a.tensor)),
        () => tf.matMul(gradient, x.tensor, true),
        () => tf.matMul(inner, x.tensor, true),
        () => tf.matMul(gradient, narrow(), true),
      ];
    },
  );
}

/** `other` may be a bias. */
export function add(tape: Tape, x: Value, other: Value): Value {
  return tape.apply(
    [x, other],
    () => tf.add(x.tensor, other.tensor),
    (gradient) => [() => gradient, () => (other.tensor.rank === 1 ? sumOfRows(gradient) : gradient)],
  );
}

export function rmsNorm(tape: Tape, x: Value, weight: Value, epsilon: number): Value {
  const scaleOf = (): Tensor => tf.rsqrt(tf.add(tf.mean(tf.square(x.tensor), -1, true), epsilon));
  return tape.apply(
    [x, weight],
    () => tf.mul(tf.mul(x.tensor, scaleOf()), weight.tensor),
    (gradient) => {
      const scale = scaleOf();
      const unit = tf.mul(x.tensor, scale);
      const weighted = tf.mul(gradient, weight.tensor);
      return [
        () => tf.mul(tf.sub(weighted, tf.mul(unit, tf.mean(tf.mul(weighted, unit), -1, true))), scale),
        () => sumOfRows(tf.mul(gradient, unit)),
      ];
    },
  );
}

/** silu(gate) ⊙ up */
export function gated(tape: Tape, gate: Value, up: Value): Value {
  return tape.apply(
    [gate, up],
    () => tf.mul(tf.mul(gate.tensor, tf.sigmoid(gate.tensor)), up.tensor),
    (gradient) => {
      const open = tf.sigmoid(gate.tensor);
      const silu = tf.mul(gate.tensor, open);
      return [
        () => tf.mul(tf.mul(gradient, up.tensor), tf.add(open, tf.mul(silu, tf.sub(1, open)))),
        () => tf.mul(gradient, silu),
      ];
    },
  );
}

export function gatherRows(tape: Tape, x: Value, rows: Int32Array): Value {
  return tape.apply(
    [x],
    () => tf.gather(x.tensor, tf.tensor1d(rows, "int32")),
    (gradient) => [() => tf.scatterND(tf.tensor2d(rows, [rows.length, 1], "int32"), gradient, x.tensor.shape)],
  );
}

export function splitHeads(x: Tensor, heads: number): Tensor {
  return tf.transpose(tf.reshape(x, [rowCount(x), heads, -1]), [1, 0, 2]);
}

export function joinHeads(x: Tensor): Tensor {
  return tf.reshape(tf.transpose(x, [1, 0, 2]), [-1, rowCount(x) * lastWidth(x)]);
}

/** To heads × tokens × width. */
export function toHeads(tape: Tape, x: Value, heads: number): Value {
  return tape.apply(
    [x],
    () => splitHeads(x.tensor, heads),
    (gradient) => [() => joinHeads(gradient)],
  );
}

/** The first half of `sines` is negated, so that the rotation is a swap of halves. */
export function rotate(tape: Tape, x: Value, { cosines, sines }: Record<"cosines" | "sines", Tensor>): Value {
  const swapped = (tensor: Tensor): Tensor => tf.concat(tf.split(tensor, 2, 2).reverse(), 2);
  return tape.apply(
    [x],
    () => tf.add(tf.mul(x.tensor, cosines), tf.mul(swapped(x.tensor), sines)),
    (gradient) => [() => tf.add(tf.mul(gradient, cosines), swapped(tf.mul(gradient, sines)))],
  );
}
