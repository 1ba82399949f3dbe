// What a TTT layer's updates add to its down projection. docs/methods.md has the rule.

import { range } from "es-toolkit";
import { at } from "../../support/lists.js";
import type { TttConfig } from "../contract.js";
import { KERNEL_WIDTH } from "../in-process/architecture.js";
import { type Tensor, tf } from "./library.js";
import { lastWidth, rowCount } from "./operations.js";
import type { Tape, Value } from "./tape.js";

/** What a layer remembers of a document. It owns its tensors, and is never changed. */
export type FastState = {
  /** The sum of the updates so far, intermediate × hidden. */
  updates?: Tensor | undefined;
  /** The activations and targets since the last of them. */
  z: Tensor;
  u: Tensor;
};

interface Rule extends TttConfig {
  /** K as one row for each offset. */
  taps: Tensor[];
  p: Tensor | undefined;
}

export interface Modules {
  conv: Value;
  projection: Value | undefined;
}

const REACH = (KERNEL_WIDTH - 1) / 2;

const rows = (tensor: Tensor, from: number, to: number): Tensor => tf.slice(tensor, [from, 0], [to - from, -1]);

function ruleOf(config: TttConfig, { conv, projection }: Modules): Rule {
  return {
    ...config,
    taps: tf.unstack(tf.transpose(tf.reshape(conv.tensor, [-1, KERNEL_WIDTH]))),
    p: projection?.tensor,
  };
}

/** One chunk, moved by each offset, with zeros from beyond its ends. */
function shifts(chunk: Tensor): Tensor[] {
  const padded = tf.pad(chunk, [
    [REACH, REACH],
    [0, 0],
  ]);
  return range(KERNEL_WIDTH).map((offset) => rows(padded, offset, offset + rowCount(chunk)));
}

function convolved(chunk: Tensor, taps: Tensor[]): Tensor {
  return tf.addN(shifts(chunk).map((shifted, offset) => tf.mul(shifted, at(taps, offset))));
}

/** One chunk's update, with the steps that led to it. `shrink` is the cap's factor. */
function updateOf(z: Tensor, u: Tensor, { taps, p, rate, updateCap }: Rule) {
  const v = convolved(u, taps);
  const values = tf.mul(p ? tf.matMul(v, p) : v, rate);
  const raw = tf.matMul(z, values, true);
  const norm = updateCap ? Math.sqrt(at(tf.sum(tf.square(raw)).dataSync(), 0)) : 0;
  const shrink = updateCap && norm > updateCap ? updateCap / norm : 1;
  return { v, values, norm, shrink, raw, update: shrink < 1 ? tf.mul(raw, shrink) : raw };
}

/**
 * Goes through a document chunk by chunk, holding one sum of updates. `read` gets each chunk's rows from `first` on,
 * and the sum before it.
 */
function scan(
  { z, u, updates: before }: FastState,
  first: number,
  rule: Rule,
  read: (from: number, to: number, updates: Tensor | undefined) => Tensor,
  closesLast: boolean,
): { output: Tensor; updates: Tensor | undefined } {
  const length = rowCount(z);
  const parts = [] as Tensor[];
  let updates = before && tf.clone(before);
  for (let from = 0; from < length; from += rule.chunk) {
    const to = from + rule.chunk;
    const old = updates;
    parts.push(tf.tidy(() => read(Math.max(from, first), Math.min(to, length), old)));
    if (to > length || (to === length && !closesLast)) break;
    updates = tf.tidy(() => {
      const { update } = updateOf(rows(z, from, to), rows(u, from, to), rule);
      return old ? tf.add(old, update) : update;
    });
    old?.dispose();
  }
  return { output: tf.concat(parts), updates };
}

function applying({ z, u }: FastState) {
  return (from: number, to: number, updates: Tensor | undefined): Tensor =>
    updates ? tf.matMul(rows(z, from, to), updates) : tf.zeros([to - from, lastWidth(u)]);
}

/** For decoding: the next tokens of a document. Call it within `tidy`, and keep the state. */
export function continueDocument(
  z: Tensor,
  u: Tensor,
  past: FastState | undefined,
  config: TttConfig,
  modules: Modules,
): { output: Tensor; state: FastState } {
  const whole = past ? { z: tf.concat([past.z, z]), u: tf.concat([past.u, u]), updates: past.updates } : { z, u };
  const length = rowCount(whole.z);
  const { output, updates } = scan(whole, length - rowCount(z), ruleOf(config, modules), applying(whole), true);
  const open = (tensor: Tensor): Tensor => rows(tensor, length - (length % config.chunk), length);
  return { output, state: { updates, z: open(whole.z), u: open(whole.u) } };
}

/** The gradients of z, u, K and P for one document: a scan forwards for what z read, and one back for what it wrote. */
function documentGradients(document: FastState, gradient: Tensor, rule: Rule): Tensor[] {
  const { z, u } = document;
  const { chunk, taps, p, rate } = rule;
  const length = rowCount(z);
  const { output: gradFromReads } = scan(
    document,
    0,
    rule,
    (from, to, updates) =>
      updates ? tf.matMul(rows(gradient, from, to), updates, false, true) : tf.zeros([to - from, lastWidth(z)]),
    false,
  );
  const closed = Math.ceil(length / chunk) - 1;
  const gradZ = [tf.zeros([length - closed * chunk, lastWidth(z)])];
  const gradU = [tf.zeros([length - closed * chunk, lastWidth(u)])];
  let sums = {
    gradUpdates: tf.scalar(0) as Tensor,
    gradK: tf.zeros([lastWidth(u), KERNEL_WIDTH]),
    gradP: p ? tf.zerosLike(p) : (tf.scalar(0) as Tensor),
  };
  for (const index of range(closed).reverse()) {
    const old = sums;
    const { chunkGradZ, chunkGradU, ...next } = tf.tidy(() => {
      const from = index * chunk;
      const to = (index + 1) * chunk;
      const end = Math.min(length, (index + 2) * chunk);
      const gradUpdates = tf.add(old.gradUpdates, tf.matMul(rows(z, to, end), rows(gradient, to, end), true));
      const activations = rows(z, from, to);
      const targets = rows(u, from, to);
      const { v, values, raw, norm, shrink } = updateOf(activations, targets, rule);
      const gradRaw =
        shrink < 1
          ? tf.mul(tf.sub(gradUpdates, tf.mul(raw, tf.div(tf.sum(tf.mul(gradUpdates, raw)), norm ** 2))), shrink)
          : gradUpdates;
      const gradProjected = tf.mul(tf.matMul(activations, gradRaw), rate);
      const gradV = p ? tf.matMul(gradProjected, p, false, true) : gradProjected;
      return {
        chunkGradZ: tf.matMul(values, gradRaw, false, true),
        chunkGradU: convolved(gradV, taps.toReversed()),
        gradUpdates,
        gradK: tf.add(
          old.gradK,
          tf.stack(
            shifts(targets).map((shifted) => tf.sum(tf.mul(shifted, gradV), 0)),
            1,
          ),
        ),
        gradP: p ? tf.add(old.gradP, tf.matMul(v, gradProjected, true)) : tf.scalar(0),
      };
    });
    tf.dispose(old);
    sums = next;
    gradZ.unshift(chunkGradZ);
    gradU.unshift(chunkGradU);
  }
  return [tf.add(gradFromReads, tf.concat(gradZ)), tf.concat(gradU), sums.gradK, sums.gradP];
}

/** For whole documents of these `lengths`, one after another. */
export function fastOutput(
  tape: Tape,
  z: Value,
  u: Value,
  lengths: number[],
  config: TttConfig,
  modules: Modules,
): Value {
  const apart = (tensor: Tensor): Tensor[] => tf.split(tensor, [...lengths]);
  function documents(): FastState[] {
    const targets = apart(u.tensor);
    return apart(z.tensor).map((activations, place) => ({ z: activations, u: at(targets, place) }));
  }
  return tape.apply(
    [z, u, modules.conv, ...(modules.projection ? [modules.projection] : [])],
    () => {
      const rule = ruleOf(config, modules);
      return tf.concat(
        documents().map((document) => tf.tidy(() => scan(document, 0, rule, applying(document), false).output)),
      );
    },
    (gradient) => {
      const rule = ruleOf(config, modules);
      const gradients = apart(gradient);
      const byDocument = documents().map((document, place) =>
        tf.tidy(() => documentGradients(document, at(gradients, place), rule)),
      );
      const of = (input: number): Tensor[] => byDocument.map((gradients) => at(gradients, input));
      return [
        () => tf.concat(of(0)),
        () => tf.concat(of(1)),
        () => tf.reshape(tf.addN(of(2)), modules.conv.tensor.shape),
        () => tf.addN(of(3)),
      ];
    },
  );
}
