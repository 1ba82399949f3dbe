// The primitives behind ridge, cartridge and carried fast weights, against their definitions.
import { join } from "node:path";
import { range } from "es-toolkit";
import { beforeAll, describe, expect, test } from "vitest";
import { readModelConfig } from "../../src/engines/checkpoint/model-config.js";
import { weighted } from "../../src/learn/losses/likelihood.js";
import { draw } from "../../src/support/random.js";
import { sharedEngine, TWO_PROCESSES } from "../helpers/engine.js";
import { scratch, vectors } from "../helpers/files.js";
import { oracle } from "../helpers/oracle.js";
import { largestGap, norm, readTensors, relativeError } from "../helpers/safetensors.js";
import { gradientsOf } from "../helpers/state.js";

const text = (name, length) => Int32Array.from(range(length), (place) => 3 + Math.floor(draw(7, name, place) * 200));
const [folder, other] = ["qwen3-ttt", "llama-ttt"].map((name) => join(vectors, name));
const plain = { seed: 1, lora: null, ttt: null, tensors: [] };
const greedy = { samples: 1, maxNewTokens: 6, temperature: 0, topP: 1, stopTokens: [], given: [[5, 9, 11]] };

const rows = [40, 9, 300, 23, 31].map((length, row) => ({
  tokens: text(row, length),
  firstTarget: row % 2 ? length - 2 : 1,
}));
const write = { rate: 0.3, damping: 0.5 };
const [opening, row] = [text("opening", 12), text("row", 30)];
const documents = [text("a", 37), text("b", 5), text("c", 48), text("d", 29)];

const layers = [0, (await readModelConfig(folder)).layers - 1];
let expected = {};
beforeAll(async () => {
  const listed = rows.map((own) => ({ ...own, tokens: [...own.tokens] }));
  const carried = (folder, mean) => ({ of: "carried", folder, documents: documents.map((own) => [...own]), mean });
  expected = await oracle("fast_weights", {
    once: { of: "ridge", folder, passes: [listed], layers, ...write },
    twice: { of: "ridge", folder, passes: [listed, listed.slice(1)], layers, ...write },
    prefix: { of: "prefix", folder, opening: [...opening], tokens: [...row] },
    [folder]: carried(folder, false),
    [other]: carried(other, false),
    mean: carried(folder, true),
  });
}, 120_000);

describe("in one process", () => primitives({}));
describe("with every layer recomputed", { tags: ["long"] }, () => primitives({ recompute: "all" }));
describe.each(Object.entries(TWO_PROCESSES))("in two %s processes", { tags: ["long"] }, (_, own) => primitives(own));

function primitives(settings) {
  async function begun(setup, from = folder, tokens = undefined) {
    const engine = await sharedEngine(settings);
    await engine.load(from);
    if (setup) await engine.beginPhase({ ...plain, ...setup }, tokens);
    return engine;
  }
  async function exported(engine) {
    const out = scratch();
    await engine.exportCheckpoint({ folder: out, dtype: "float32", link: false });
    return out;
  }
  const names = () => layers.map((layer) => `model.layers.${layer}.mlp.down_proj.weight`);
  const ridge = () => begun({ ridge: layers, tensors: names() });
  async function expectChange(engine, changes) {
    const [before, after] = [folder, await exported(engine)].map((own) => readTensors(join(own, "model.safetensors")));
    for (const [place, name] of names().entries()) {
      const change = after[name].values.map((value, index) => value - before[name].values[index]);
      expect(relativeError(change, changes[place])).toBeLessThan(1e-3);
    }
  }

  test("ridge writes what its formula gives, in any order of rows and however they are cut into steps", async () => {
    for (const steps of [[rows], [rows.slice(3).reverse(), [rows[0]], [rows[2], rows[1]]]]) {
      const engine = await ridge();
      for (const [place, step] of steps.entries()) {
        await engine.forwardBackward(weighted(step, 1));
        await engine.ridgeStep(place === steps.length - 1 ? write : null);
      }
      await expectChange(engine, expected.once);
    }
  });

  test("a later write keeps G, a saved state keeps the sums, and discarded rows leave no trace", async () => {
    let engine = await ridge();
    await engine.forwardBackward(weighted(rows, 1));
    await engine.ridgeStep(write);
    await engine.forwardBackward(weighted(rows.slice(1, 3), 1));
    await engine.ridgeStep(null);
    const file = join(scratch(), "state.safetensors");
    await engine.saveState(file);
    engine = await ridge();
    await engine.loadState(file);
    await engine.forwardBackward(weighted(rows, 1));
    await engine.discardGradients();
    await engine.forwardBackward(weighted(rows.slice(3), 1));
    await engine.ridgeStep(write);
    await expectChange(engine, expected.twice);
  });

  test("a prefix of a text's own keys and values scores and decodes as that text in the prompt, saved too", async () => {
    const engine = await begun({ prefix: opening.length }, folder, opening);
    const whole = Int32Array.from([...opening, ...row]);
    const [inPrompt, alone] = await engine.score([{ tokens: whole }, { tokens: row }], { prefix: false });
    const [said] = await engine.sample([{ tokens: whole, seed: 0 }], greedy, { prefix: false });
    expect(largestGap(alone, inPrompt.slice(opening.length))).toBeGreaterThan(0.01);
    for (const isSaved of [false, true]) {
      if (isSaved) await engine.load(await exported(engine));
      const [, behind] = await engine.score([{ tokens: documents[0] }, { tokens: row }]);
      expect(largestGap(behind, inPrompt.slice(opening.length))).toBeLessThan(1e-4);
      const [, own] = await engine.sample(
        [documents[1], row].map((tokens) => ({ tokens, seed: 0 })),
        greedy,
      );
      expect(own.samples).toEqual(said.samples);
      expect(own.given[0]).toBeCloseTo(said.given[0], 3);
    }
  });

  test("a prefix has the gradient of transformers' cache, and nothing else trains", async () => {
    const engine = await begun({ prefix: opening.length }, folder, opening);
    await engine.forwardBackward([{ tokens: row, nextTokenWeight: 1 }]);
    const gradients = await gradientsOf(engine);
    expect(Object.keys(gradients).sort()).toEqual(Object.keys(expected.prefix).sort());
    for (const [name, values] of Object.entries(expected.prefix))
      expect(relativeError(gradients[name], values)).toBeLessThan(1e-3);
  });

  test.each([folder, other])("a row starts from the fast weights that earlier documents left (%#)", async (from) => {
    const engine = await begun(undefined, from);
    const led = { tokens: documents[3], earlier: documents.slice(0, 3) };
    const [before, scores, after] = await engine.score([{ tokens: row }, led, { tokens: row }]);
    expect(largestGap(scores, expected[from])).toBeLessThan(1e-3);
    expect(largestGap(before, after)).toBeLessThan(1e-4);
    const [off, alone] = await engine.score([led, { tokens: led.tokens }], { fastWeights: false });
    expect(largestGap(off, alone)).toBeLessThan(1e-4);
    const given = [[...led.tokens.subarray(10)]];
    const [decoded] = await engine.sample([{ ...led, tokens: led.tokens.subarray(0, 10), seed: 0 }], {
      ...greedy,
      given,
    });
    expect(decoded.given[0]).toBeCloseTo(
      scores.subarray(9).reduce((a, b) => a + b),
      2,
    );
  });

  test("K learns through an earlier document, from a row too short to update anything itself", async () => {
    const { ttt } = await readModelConfig(folder);
    const name = `model.layers.${ttt.layers[0]}.mlp.ttt_conv.weight`;
    const sizes = [];
    for (const earlier of [[], [documents[0]]]) {
      const engine = await begun({ ttt, tensors: [name] });
      await engine.forwardBackward([{ tokens: documents[1], earlier, nextTokenWeight: 1 }]);
      sizes.push(norm((await gradientsOf(engine))[name]) > 0);
    }
    expect(sizes).toEqual([false, true]);
  });

  test.each([false, true])("a corpus's mean fast weights are handed on (folded: %s)", async (fold) => {
    const { ttt } = await readModelConfig(folder);
    const tensors = ttt.layers.map((layer) => `model.layers.${layer}.mlp.down_proj.weight`);
    const engine = await begun({ ttt, tensors });
    const [before] = await engine.score([{ tokens: documents[3] }]);
    await engine.carryFastWeights(
      documents.slice(0, 3).map((tokens) => ({ tokens })),
      { scale: 1 / 3, fold },
    );
    await engine.load(await exported(engine));
    const [carried, fresh] = await engine.score([{ tokens: documents[3] }, { tokens: documents[3], fresh: true }]);
    expect(largestGap(carried, expected.mean)).toBeLessThan(1e-3);
    expect(largestGap(fresh, fold ? carried : before)).toBeLessThan(1e-4);
  });
}
