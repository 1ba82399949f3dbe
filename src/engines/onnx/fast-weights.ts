// A TTT layer's updates for any number of new tokens, with no loop: a token reads the carried sum, and each token of
// a chunk that has closed since, as linear attention.
import { range } from "es-toolkit";
import type { TttConfig } from "../contract.js";
import { type Architecture, KERNEL_WIDTH, partOf } from "../in-process/architecture.js";
import { type Builder, TYPES } from "./builder.js";

export function lengthOf(g: Builder, value: string, axis: number): string {
  return g.op("Gather", [g.op("Shape", [value]), g.ints(axis)]);
}

export function countFrom(g: Builder, start: string, end: string): string {
  return g.op("Range", [start, end, g.ints(1)]);
}

/** Returns what to add to the down projection's output, and the next state. `isOn` is 1 or 0. */
export function fastWeights(
  g: Builder,
  { hidden, intermediate }: Architecture,
  { chunk, rate, projection, updateCap }: TttConfig,
  { layer, z, u, isOn }: { layer: number; z: string; u: string; isOn: string },
): { output: string; state: Record<"updates" | "activations" | "targets", string> } {
  const past = (part: string): string => `past.${layer}.${part}`;
  const allZ = g.op("Concat", [past("activations"), z], { axis: 0 });
  const allU = g.op("Concat", [past("targets"), u], { axis: 0 });
  const total = lengthOf(g, allZ, 0);
  const chunks = g.op("Div", [total, g.ints(chunk)]);
  const closed = g.op("Mul", [chunks, g.ints(chunk)]);
  const listed = (scalar: string): string => g.op("Unsqueeze", [scalar, g.ints([0])]);
  const rows = (value: string, from: string, to: string): string =>
    g.op("Slice", [value, listed(from), listed(to), g.ints([0])]);
  const shaped = (value: string, first: string, rest: number[]): string =>
    g.op("Reshape", [value, g.op("Concat", [listed(first), g.ints(rest)], { axis: 0 })], { allowzero: 1 });
  const closedZ = rows(allZ, g.ints(0), closed);

  const reach = (KERNEL_WIDTH - 1) / 2;
  const padded = g.op("Pad", [
    shaped(rows(allU, g.ints(0), closed), chunks, [chunk, hidden]),
    g.ints([0, reach, 0, 0, reach, 0]),
  ]);
  const taps = g.op("Reshape", [`${partOf(layer, "ttt_conv")}.weight`, g.ints([hidden, KERNEL_WIDTH])]);
  const terms = range(KERNEL_WIDTH).map((offset) =>
    g.op("Mul", [
      g.op("Slice", [padded, g.ints([offset]), g.ints([offset + chunk]), g.ints([1])]),
      g.op("Gather", [taps, g.ints(offset)], { axis: 1 }),
    ]),
  );
  const v = g.op("Sum", terms);
  let values = g.op("Mul", [
    projection ? g.op("MatMul", [v, `${partOf(layer, "ttt_proj")}.weight`]) : v,
    g.op("Mul", [isOn, g.floats(rate)]),
  ]);
  if (updateCap) {
    // The squared norm of ZᵀV is the sum of ZZᵀ ⊙ VVᵀ, which needs no matrix of the weight's size for each chunk.
    const gram = (value: string): string => g.op("MatMul", [value, g.op("Transpose", [value], { perm: [0, 2, 1] })]);
    const squared = g.op("ReduceSum", [
      g.op("Mul", [gram(shaped(closedZ, chunks, [chunk, intermediate])), gram(values)]),
      g.ints([1, 2]),
    ]);
    const norm = g.op("Sqrt", [g.op("Max", [squared, g.floats(updateCap ** 2)])]);
    values = g.op("Mul", [values, g.op("Div", [g.floats(updateCap), norm])]);
  }
  values = shaped(values, closed, [hidden]);

  const chunkOf = (from: string, to: string): string => g.op("Div", [countFrom(g, from, to), g.ints(chunk)]);
  const chunkOfToken = g.op("Unsqueeze", [chunkOf(lengthOf(g, past("activations"), 0), total), g.ints([1])]);
  const isEarlier = g.op("Cast", [g.op("Less", [chunkOf(g.ints(0), closed), chunkOfToken])], { to: TYPES.float32 });
  const transposedZ = g.op("Transpose", [closedZ]);
  const recent = g.op("MatMul", [g.op("Mul", [g.op("MatMul", [z, transposedZ]), isEarlier]), values]);
  return {
    output: g.op("Add", [g.op("MatMul", [z, past("updates")]), recent]),
    state: {
      updates: g.op("Add", [past("updates"), g.op("MatMul", [transposedZ, values])]),
      activations: rows(allZ, closed, total),
      targets: rows(allU, closed, total),
    },
  };
}
