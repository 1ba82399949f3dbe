// The model as a graph of standard ONNX operators: the next tokens of one document, and its state before and after.
//
//   tokens              int64 [n]: the next tokens
//   wanted              int64 [m]: the places among them after which to predict
//   fast_weights        a scalar, in a TTT model: 1 for on and 0 for off
//   past.L.keys         [key heads, length, head width]: layer L's KV cache, with past.L.values
//   past.L.updates      [intermediate, hidden]: in a TTT layer, the sum of the updates so far
//   past.L.activations  [open, intermediate]: its unfinished chunk, with past.L.targets of [open, hidden]
//
// The outputs are logprobs, [m, vocabulary], and present.*, which are past.* for the next run. A new document starts
// with `length` and `open` at 0, and `updates` all zero. The weights are in model.onnx.data, beside model.onnx.

import { range } from "es-toolkit";
import { type Architecture, EMBEDDING, HEAD, partOf } from "../in-process/architecture.js";
import { type Builder, TYPES } from "./builder.js";
import { countFrom, fastWeights, lengthOf } from "./fast-weights.js";
import { stateShapes } from "./state.js";

/** The weights must be in `g` already, under their checkpoint's names. */
export function buildGraph(g: Builder, model: Architecture): void {
  const { heads, keyHeads, headWidth, queryWidth, ttt } = model;
  const tokens = g.input("tokens", "int64", ["tokens"]);
  const wanted = g.input("wanted", "int64", ["wanted"]);
  const isOn = ttt ? g.input("fast_weights", "float32", []) : "";
  const shapes = stateShapes(model);
  const named = (name: string, side: string) =>
    shapes.get(name)?.map((length) => (typeof length === "string" ? `${side}_${length}` : length)) ?? [];
  for (const name of shapes.keys()) g.input(`past.${name}`, "float32", named(name, "past"));
  const give = (name: string, value: string): void => g.output(`present.${name}`, value, named(name, "present"));

  const before = lengthOf(g, "past.0.keys", 1);
  const after = g.op("Add", [before, lengthOf(g, tokens, 0)]);
  const positions = g.op("Unsqueeze", [countFrom(g, before, after), g.ints([1])]);
  const mask = g.op("Where", [
    g.op("Greater", [countFrom(g, g.ints(0), after), positions]),
    g.floats(-Infinity),
    g.floats(0),
  ]);
  const frequencies = [...model.frequencies];
  const angles = g.op("Mul", [
    g.op("Cast", [positions], { to: TYPES.float32 }),
    g.floats([...frequencies, ...frequencies]),
  ]);
  const cosines = g.op("Mul", [g.op("Cos", [angles]), g.floats(model.ropeScale)]);
  const sines = g.op("Mul", [
    g.op("Sin", [angles]),
    g.floats(range(headWidth).map((place) => (place < headWidth / 2 ? -1 : 1) * model.ropeScale)),
  ]);
  const half = (x: string, which: number): string =>
    g.op("Slice", [x, g.ints([(which * headWidth) / 2]), g.ints([((which + 1) * headWidth) / 2]), g.ints([2])]);
  const rotate = (x: string): string =>
    g.op("Add", [
      g.op("Mul", [x, cosines]),
      g.op("Mul", [g.op("Concat", [half(x, 1), half(x, 0)], { axis: 2 }), sines]),
    ]);

  function norm(x: string, weight: string): string {
    const meanSquare = g.op("ReduceMean", [g.op("Pow", [x, g.floats(2)]), g.ints([-1])]);
    return g.op("Mul", [
      g.op("Div", [x, g.op("Sqrt", [g.op("Add", [meanSquare, g.floats(model.epsilon)])])]),
      `${weight}.weight`,
    ]);
  }

  const embedded = g.op("Gather", [EMBEDDING, tokens]);
  let x = embedded;
  for (const layer of range(model.layers)) {
    const project = (input: string, part: string): string =>
      g.op(
        "Gemm",
        [
          input,
          `${partOf(layer, part)}.weight`,
          ...(model.biased.includes(part) ? [`${partOf(layer, part)}.bias`] : []),
        ],
        { transB: 1 },
      );
    const normed = norm(x, partOf(layer, "input_layernorm"));
    function inHeads(name: string, count: number): string {
      const split = g.op("Reshape", [project(normed, `${name}_proj`), g.ints([-1, count, headWidth])]);
      const scaled = model.type === "qwen3" && name !== "v" ? norm(split, partOf(layer, `${name}_norm`)) : split;
      return g.op("Transpose", [scaled], { perm: [1, 0, 2] });
    }
    function cached(part: string, newRows: string): string {
      const extended = g.op("Concat", [`past.${layer}.${part}`, newRows], { axis: 1 });
      give(`${layer}.${part}`, extended);
      return g.op("Unsqueeze", [extended, g.ints([1])]);
    }
    const queries = g.op("Reshape", [
      g.op("Mul", [rotate(inHeads("q", heads)), g.floats(headWidth ** -0.5)]),
      g.ints([keyHeads, heads / keyHeads, -1, headWidth]),
    ]);
    const keys = g.op("Transpose", [cached("keys", rotate(inHeads("k", keyHeads)))], { perm: [0, 1, 3, 2] });
    const weights = g.op("Softmax", [g.op("Add", [g.op("MatMul", [queries, keys]), mask])]);
    const mixed = g.op("Transpose", [g.op("MatMul", [weights, cached("values", inHeads("v", keyHeads))])], {
      perm: [2, 0, 1, 3],
    });
    x = g.op("Add", [x, project(g.op("Reshape", [mixed, g.ints([-1, queryWidth])]), "o_proj")]);

    const input = norm(x, partOf(layer, "post_attention_layernorm"));
    const gate = project(input, "gate_proj");
    const z = g.op("Mul", [g.op("Mul", [gate, g.op("Sigmoid", [gate])]), project(input, "up_proj")]);
    x = g.op("Add", [x, project(z, "down_proj")]);
    if (!ttt?.layers.includes(layer)) continue;
    const { output, state } = fastWeights(g, model, ttt, {
      layer,
      z,
      u: ttt.target === "input_embed" ? embedded : input,
      isOn,
    });
    for (const [part, value] of Object.entries(state)) give(`${layer}.${part}`, value);
    x = g.op("Add", [x, output]);
  }
  const logits = g.op("Gemm", [norm(g.op("Gather", [x, wanted]), "model.norm"), model.tied ? EMBEDDING : HEAD], {
    transB: 1,
  });
  g.output("logprobs", g.op("LogSoftmax", [logits]), ["wanted", model.vocabulary]);
}
