// All the layers, forwards and back. It pauses between them, since nothing else runs while TensorFlow computes.

import { range, sum } from "es-toolkit";
import { at } from "../../support/lists.js";
import type { Switches } from "../contract.js";
import { EMBEDDING } from "../in-process/architecture.js";
import type { Pause } from "../in-process/common.js";
import { fastOutput } from "./fast-weights.js";
import { type Pass, rotationAt, runLayer } from "./layer.js";
import { tf } from "./library.js";
import type { Model } from "./model.js";
import { gatherRows, rmsNorm } from "./operations.js";
import { addGradient, dispose, Tape, type Value } from "./tape.js";

/** The tokens of one pass, and how they relate. */
export interface Pack extends Pick<Pass, "visible" | "withCache" | "fastOutput"> {
  tokens: Int32Array;
  positions: number[];
}

export function startsOf(lengths: number[]): number[] {
  const starts = [0];
  for (const length of lengths) starts.push(at(starts, starts.length - 1) + length);
  return starts.slice(0, -1);
}

/** Whole documents that can't see each other. */
export function packDocuments(documents: Int32Array[]): Pack {
  const lengths = documents.map(({ length }) => length);
  return {
    tokens: Int32Array.from(documents.flatMap((tokens) => [...tokens])),
    positions: lengths.flatMap((length) => range(length)),
    visible: startsOf(lengths).flatMap((start, place) =>
      range(at(lengths, place)).map((position) => [[start, start + position + 1] as const]),
    ),
    withCache: (_, newRows) => newRows,
    fastOutput: (tape, _, z, u, config, modules) => fastOutput(tape, z, u, lengths, config, modules),
  };
}

/** Consecutive rows of at most `budget` tokens together. A longer one goes alone. */
export function microBatches<Row>(rows: Row[], sizeOf: (row: Row) => number, budget: number): Row[][] {
  const batches: Row[][] = [];
  for (const row of rows) {
    const last = batches.at(-1);
    if (last && sum([...last, row].map(sizeOf)) <= budget) last.push(row);
    else batches.push([row]);
  }
  return batches;
}

export interface Run {
  model: Model;
  switches: Switches;
  pause: Pause;
  /** Asks for a backward pass. Activations are saved while tensors take fewer bytes than this, and recomputed after that. */
  keepBelow?: number;
}

/** Gives `head` the final states at the `wanted` tokens. For a backward pass, `head` must give them a gradient. */
export async function runStack<Result>(
  pack: Pack,
  wanted: Int32Array,
  { model, switches, pause, keepBelow }: Run,
  head: (states: Value) => Promise<Result>,
): Promise<Result> {
  const { layers, epsilon } = model.architecture;
  const hasBackward = keepBelow !== undefined;
  const share = pack.tokens.length / layers / (hasBackward ? 2 : 1);
  const bottom = new Tape(true);
  const top = new Tape(true);
  const tapes = new Map<number, Tape>();
  const embedded = gatherRows(bottom, model.get(EMBEDDING), pack.tokens);
  const pass = { ...pack, model, switches, embedded, rotation: rotationAt(pack.positions, model.architecture) };
  const inputs = [embedded];

  function forward(layer: number, records: boolean): Value {
    const tape = new Tape(records);
    if (records) tapes.set(layer, tape);
    let output = embedded;
    tf.tidy(() => {
      output = runLayer(tape, at(inputs, layer), layer, pass);
      return output.tensor;
    });
    return output;
  }

  try {
    for (const layer of range(layers)) {
      const output = forward(layer, hasBackward && tf.memory().numBytes < keepBelow);
      inputs.push(output);
      if (!hasBackward && layer > 0) dispose(at(inputs, layer));
      await pause(share);
    }
    const result = await head(
      rmsNorm(top, gatherRows(top, at(inputs, layers), wanted), model.get("model.norm.weight"), epsilon),
    );
    top.backward();
    for (const layer of hasBackward ? range(layers).reverse() : []) {
      const { gradient } = at(inputs, layer + 1);
      if (gradient && !tapes.has(layer)) addGradient(forward(layer, true), gradient);
      tapes.get(layer)?.backward();
      dispose(at(inputs, layer + 1));
      await pause(share);
    }
    bottom.backward();
    return result;
  } finally {
    for (const tape of [bottom, top, ...tapes.values()]) tape.dispose();
    for (const input of inputs) dispose(input);
    tf.dispose(pass.rotation);
  }
}
