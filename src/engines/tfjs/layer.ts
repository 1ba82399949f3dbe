// One layer, over the tokens of one pass.

import { at } from "../../support/lists.js";
import type { Switches, TttConfig } from "../contract.js";
import { type Architecture, partOf } from "../in-process/architecture.js";
import { attend, type Span } from "./attention.js";
import type { Modules } from "./fast-weights.js";
import { type Tensor, tf } from "./library.js";
import type { Model } from "./model.js";
import { adapted, add, gated, linear, rmsNorm, rotate, toHeads } from "./operations.js";
import type { Tape, Value } from "./tape.js";

export interface Pass {
  model: Model;
  switches: Switches;
  embedded: Value;
  rotation: Record<"cosines" | "sines", Tensor>;
  /** For each token, the keys that it sees. */
  visible: Span[][];
  /** Puts any earlier keys or values before this pass's. */
  withCache(name: string, newRows: Value): Value;
  fastOutput(tape: Tape, layer: number, z: Value, u: Value, config: TttConfig, modules: Modules): Value;
}

export function rotationAt(positions: number[], { frequencies, ropeScale, headWidth }: Architecture): Pass["rotation"] {
  const table = (value: (angle: number, isFirstHalf: boolean) => number): Tensor =>
    tf.tensor2d(
      Float32Array.from({ length: positions.length * headWidth }, (_, index) => {
        const angle = Math.fround(
          at(positions, Math.floor(index / headWidth)) * at(frequencies, index % frequencies.length),
        );
        return ropeScale * value(angle, index % headWidth < frequencies.length);
      }),
      [positions.length, headWidth],
    );
  return { cosines: table(Math.cos), sines: table((angle, isFirstHalf) => Math.sin(isFirstHalf ? -angle : angle)) };
}

export function runLayer(tape: Tape, x: Value, layer: number, pass: Pass): Value {
  const { model, switches } = pass;
  const { heads, keyHeads, epsilon, ttt } = model.architecture;
  const weightOf = (part: string): string => `${partOf(layer, part)}.weight`;

  function project(input: Value, part: string): Value {
    const weight = model.get(weightOf(part));
    const bias = model.find(`${partOf(layer, part)}.bias`);
    const adapter = switches.adapters === false ? undefined : model.adapterOf(partOf(layer, part));
    const output = adapter
      ? adapted(tape, input, weight, adapter.a, adapter.b, adapter.scale)
      : linear(tape, input, weight);
    return bias ? add(tape, output, bias) : output;
  }
  function norm(input: Value, part: string): Value {
    const weight = model.find(weightOf(part));
    return weight ? rmsNorm(tape, input, weight, epsilon) : input;
  }

  const normed = norm(x, "input_layernorm");
  const rotatedHeads = (name: string, count: number): Value =>
    rotate(tape, norm(toHeads(tape, project(normed, `${name}_proj`), count), `${name}_norm`), pass.rotation);
  const keys = pass.withCache(`${layer} keys`, rotatedHeads("k", keyHeads));
  const values = pass.withCache(`${layer} values`, toHeads(tape, project(normed, "v_proj"), keyHeads));
  const middle = add(tape, x, project(attend(tape, rotatedHeads("q", heads), keys, values, pass.visible), "o_proj"));

  const input = norm(middle, "post_attention_layernorm");
  const z = gated(tape, project(input, "gate_proj"), project(input, "up_proj"));
  const output = add(tape, middle, project(z, "down_proj"));
  if (!ttt?.layers.includes(layer) || switches.fastWeights === false) return output;
  const modules = { conv: model.get(weightOf("ttt_conv")), projection: model.find(weightOf("ttt_proj")) };
  return add(
    tape,
    output,
    pass.fastOutput(tape, layer, z, ttt.target === "input_embed" ? pass.embedded : input, ttt, modules),
  );
}
