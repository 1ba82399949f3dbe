import { existsSync, readdirSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { parse } from "csv-parse/sync";
import { beforeAll, describe, expect, test } from "vitest";
import { ChatTokenizer } from "../../src/core/chat/tokenizer.js";
import { evaluate, run, score } from "../../src/index.js";
import { finish } from "../helpers/engine.js";
import { json, lines, scratch, text } from "../helpers/files.js";
import { oracle } from "../helpers/oracle.js";
import { largestGap, readTensors } from "../helpers/safetensors.js";
import { drawCharts } from "../helpers/shortcuts.js";
import { modelThatThinks, modelWithTwoSourcesOfBos } from "../helpers/templates.js";
import { tinyModel } from "../helpers/tiny-model.js";
import { lora, tinyFilings, tinyRecipe, ttt } from "../helpers/tiny-recipe.js";

drawCharts();

const runOf = ({ file, out }, more = {}) => finish((options) => run(file, { ...options, out, ...more }));
const weights = (out, phase) => readTensors(join(out, "phases", phase, "model", "model.safetensors"));
const changed = (a, b) => Object.keys(b).filter((name) => !a[name] || largestGap(a[name].values, b[name].values) > 0);

describe("a LoRA → TTT → LoRA chain", () => {
  const chain = tinyRecipe({
    phases: [lora(2015, { layers: [1, 3] }), ttt(2016), lora(2017)],
    evaluate: { controls: ["reset"] },
  });
  const { out, recipe } = chain;
  const model = (phase) => join(out, "phases", phase, "model");
  let outcome = null;
  beforeAll(async () => {
    outcome = await runOf(chain);
  });

  test("uses one engine, and evaluates every phase on every period against its controls", () => {
    expect(outcome.enginesOpened).toBe(1);
    const gain = json(out, "gain.json");
    expect(gain).toEqual(outcome.result.gain);
    expect(gain).toMatchObject({ formatVersion: 1, complete: true });
    expect(
      gain.phases.map(({ checkpoint, cells }) => [checkpoint, [...new Set(cells.map((cell) => cell.control))]]),
    ).toEqual([
      ["phases/2015-lora/model", ["stateless", "reset"]],
      ["phases/2016-ttt/model", ["stateless", "reset", "fast-weights-off"]],
      ["phases/2017-lora/model", ["stateless", "reset", "fast-weights-off"]],
    ]);
    const cells = gain.phases[1].cells.filter(({ control }) => control === "stateless");
    expect(cells.map((cell) => `${cell.evalSet} ${cell.relation}`)).toEqual([
      "2015 past",
      "2016 current",
      "2017 future",
      "2018 future",
    ]);
    expect(parse(text(out, "gain.csv"), { columns: true })).toHaveLength(4 * 8);
    expect(text(out, "gain.svg")).toMatch(/^<svg.*2016-ttt/s);
  });

  test("each phase changes what it trains and nothing else, on a schedule of its own", () => {
    const base = readTensors(join(recipe.model, "model.safetensors"));
    const [first, second, third] = ["2015-lora", "2016-ttt", "2017-lora"].map((phase) => weights(out, phase));
    expect(changed(base, first)).toHaveLength(14);
    expect(changed(base, first).every((name) => /layers\.[13]\..*_proj/.test(name))).toBe(true);
    expect(changed(first, second).sort()).toEqual(
      [0, 2].flatMap((layer) =>
        ["down_proj", "ttt_conv", "ttt_proj"].map((name) => `model.layers.${layer}.mlp.${name}.weight`),
      ),
    );
    expect(second["model.layers.0.mlp.ttt_conv.weight"].values.some((value) => value !== 0)).toBe(true);
    expect(changed(second, third)).toHaveLength(28);
    expect(Object.keys(third)).toEqual(Object.keys(second));
    expect(lines(out, "phases/2017-lora/steps.jsonl")[0]).toMatchObject({ step: 1, learningRate: 0.01 });
  });

  test("the config is the parent's but for ttt_*, which outlive a later phase, and other files are copies", () => {
    const base = json(recipe.model, "config.json");
    expect(json(model("2015-lora"), "config.json")).toEqual(base);
    const keys = {
      ttt_mode: true,
      ttt_layers: [0, 2],
      ttt_chunk: 8,
      ttt_lr: 3,
      ttt_proj: true,
      ttt_target: "hidden_states",
    };
    expect(json(model("2017-lora"), "config.json")).toEqual({ ...base, ...keys });
    for (const file of ["chat_template.jinja", "tokenizer.json", "tokenizer_config.json", "generation_config.json"]) {
      expect(text(model("2017-lora"), file)).toBe(text(recipe.model, file));
    }
  });

  test("the reset control takes the same steps from the base model, and a first phase is its own", () => {
    const tokens = (folder) => lines(out, "phases", folder, "steps.jsonl").map((step) => step.tokens);
    expect(tokens("2017-lora/reset")).toEqual(tokens("2017-lora"));
    expect(json(out, "phases/2017-lora/reset/model/config.json").ttt_mode).toBeUndefined();
    expect(outcome.trained).toEqual(["2015-lora", "2016-ttt", "2016-ttt (reset)", "2017-lora", "2017-lora (reset)"]);
  });

  test("fast weights are on in evaluation unless the arm says otherwise", () => {
    const pUp = (arm) =>
      lines(out, "phases/2016-ttt/predictions.jsonl").flatMap((row) => (row.arm === arm ? row.pUp : []));
    expect(largestGap(pUp("stateful"), pUp("fast-weights-off"))).toBeGreaterThan(1e-3);
    const [first, second] = json(out, "phases/2016-ttt/loss-by-position.json").positions;
    expect(first.loss).toBeCloseTo(first.lossFastWeightsOff, 5);
    expect(second.loss).not.toBeCloseTo(second.lossFastWeightsOff, 4);
  });

  test("evaluate gives the same results for the same checkpoints", async () => {
    const elsewhere = join(scratch(), "evaluated");
    const checkpoints = [model("2016-ttt"), model("2017-lora")];
    const { result } = await finish((options) => evaluate(checkpoints, chain.file, { ...options, out: elsewhere }));
    for (const { name, cells } of result.gain.phases) {
      const own = outcome.result.gain.phases.find((phase) => phase.name === name);
      // What an outside checkpoint was trained on isn't known, so neither is its training majority.
      expect(cells).toEqual(
        own.cells.filter(({ control }) => control !== "reset").map((cell) => ({ ...cell, majorityReward: null })),
      );
      const predictions = (folder) =>
        lines(folder, "phases", name, "predictions.jsonl").filter(({ arm }) => arm !== "reset");
      expect(predictions(elsewhere)).toEqual(predictions(out));
    }
    expect(result.gain.phases).toHaveLength(2);
  });

  test("stock transformers and PEFT open what it writes, and agree on scores, label probabilities and token ids", async () => {
    const sample = "Net sales rose during the year, as demand for pumps and valves recovered in every region.";
    const ours = async (folder) =>
      (await finish((options) => score(folder, sample, { ...options, fastWeights: false }))).result;
    const [first, last] = [await ours(model("2015-lora")), await ours(model("2017-lora"))];
    const messages = [
      { role: "system", content: " Be brief. " },
      { role: "user", content: "Café – 10-K\n\n2015: 株 🙂  <b>{x}</b>" },
    ];
    const folders = [model("2017-lora"), modelWithTwoSourcesOfBos(), modelThatThinks()];
    const tokenizer = await ChatTokenizer.open(recipe.model);
    const prompt = await tokenizer.encodePrompt(lines(out, "jsonl/2015/eval.jsonl")[0].messages.slice(0, -1));
    const labels = await Promise.all(["up", "Up", "UP", "down", "Down", "DOWN"].map((word) => tokenizer.encode(word)));
    const request = {
      scores: [
        { folder: model("2015-lora"), tokens: first.tokens },
        { folder: recipe.model, adapter: join(out, "phases/2015-lora/adapter"), tokens: first.tokens },
        { folder: model("2017-lora"), tokens: first.tokens },
        ...labels.map((label) => ({ folder: model("2015-lora"), tokens: [...prompt, ...label] })),
      ],
      prompts: folders.map((folder) => ({ folder, messages })),
    };
    const stock = await oracle("stock", request);
    for (const [index, { logprobs }] of [first, first, last].entries()) {
      expect(largestGap(stock.scores[index], logprobs)).toBeLessThan(1e-4);
    }
    const chances = stock.scores
      .slice(3)
      .map((scores) => Math.exp(scores.slice(prompt.length - 1).reduce((a, b) => a + b)));
    const [up, down] = [chances.slice(0, 3), chances.slice(3)].map((side) => side.reduce((a, b) => a + b));
    const [prediction] = lines(out, "phases/2015-lora/predictions.jsonl");
    expect(prediction.pUp).toBeCloseTo(up / (up + down), 4);
    expect(prediction.pLabel / (up + down)).toBeCloseTo(1, 3);
    for (const [index, folder] of folders.entries()) {
      expect(await (await ChatTokenizer.open(folder)).encodePrompt(messages)).toEqual(stock.prompts[index]);
    }
  });
});

test("a planted signal is learned, and shuffled labels show none", async () => {
  const chain = tinyRecipe({
    filings: tinyFilings([2015, 2016], 200).map((filing, index) => ({
      ...filing,
      text: `${index} ${filing.return > 0 ? "rose" : "fell"}`,
    })),
    phases: [lora(2015, { rank: 8, epochs: 4, batchSize: 8, saveEvery: 1000 })],
    evaluate: { periods: [2016] },
  });
  const [real] = (await runOf(chain)).result.gain.phases[0].cells;
  expect(real.interval[0]).toBeGreaterThan(0.5);
  expect(real.formatFree.balanced.interval[0]).toBeGreaterThan(0);
  const placebo = await runOf(chain, { out: join(scratch(), "placebo"), set: ["data.shuffleLabels=true"] });
  const [{ formatFree, gain }] = placebo.result.gain.phases[0].cells;
  expect(gain).toBeGreaterThan(0.2);
  expect(formatFree.balanced.interval[0]).toBeLessThan(0);
});

test("TTT phases inherit their settings, add and remove layers, and can be plain pretraining", async () => {
  const phases = [
    ttt(2015, { layers: [1], target: "input_embed", updateCap: 5 }),
    { period: 2016, method: "ttt", layers: [1, 3] },
    { period: 2017, method: "ttt", layers: [], train: "all", reconfigure: true, learningRate: 0.01 },
  ];
  const chain = tinyRecipe({ model: tinyModel({ type: "llama", tied: true }), phases });
  await runOf(chain);
  const config = (phase) => json(chain.out, "phases", phase, "model/config.json");
  expect(config("2016-ttt")).toMatchObject({
    ttt_layers: [1, 3],
    ttt_chunk: 8,
    ttt_target: "input_embed",
    ttt_update_cap: 5,
  });
  expect(config("2017-ttt")).toEqual(json(chain.recipe.model, "config.json"));
  const [base, last] = [readTensors(join(chain.recipe.model, "model.safetensors")), weights(chain.out, "2017-ttt")];
  expect(changed(base, last).sort()).toEqual(Object.keys(base).sort());
});

test("unchanged shards are linked within a run, and never to the user's own model", async () => {
  const chain = tinyRecipe({
    model: tinyModel({ type: "qwen2", sharded: true }),
    phases: [lora(2015, { layers: [1] }), ttt(2016)],
  });
  await runOf(chain);
  const folders = [
    chain.recipe.model,
    ...["2015-lora", "2016-ttt"].map((phase) => join(chain.out, "phases", phase, "model")),
  ];
  const shards = readdirSync(folders[0]).filter((file) => file.endsWith(".safetensors"));
  const linked = (a, b) => shards.filter((file) => statSync(join(a, file)).ino === statSync(join(b, file)).ino);
  expect(linked(folders[0], folders[1])).toEqual([]);
  expect(linked(folders[1], folders[2])).toEqual(["part-1.safetensors", "part-3.safetensors", "part-rest.safetensors"]);
  expect(json(folders[2], "model.safetensors.index.json").weight_map["model.layers.2.mlp.ttt_conv.weight"]).toBe(
    "part-2.safetensors",
  );
});

test("baseline names the stateless model, and several samples are all kept", async () => {
  const other = tinyModel({ seed: 7 });
  const stateless = async (more) => {
    const chain = tinyRecipe({ phases: [lora(2015)], evaluate: { samples: 3 }, ...more });
    await runOf(chain);
    return lines(chain.out, "phases/2015-lora/predictions.jsonl").filter(({ arm }) => arm === "stateless");
  };
  const rows = await stateless({ baseline: other });
  expect(rows).toEqual(await stateless({ model: other }));
  expect(rows).not.toEqual(await stateless({}));
  expect(new Set(rows[0].outputs).size).toBe(3);
});

test("leaving the loop over a run's events stops it and frees its folder", async () => {
  const chain = tinyRecipe({ phases: [lora(2015, { steps: 100_000 })] });
  await finish(async function* (options) {
    for await (const event of run(chain.file, { ...options, out: chain.out })) {
      if (event.type === "step") break;
      yield event;
    }
  });
  expect(existsSync(join(chain.out, "phases/2015-lora/states"))).toBe(true);
  rmSync(join(chain.out, "phases"), { recursive: true });
  expect((await runOf(chain, { set: ["phases.0.steps=1"] })).steps).toHaveLength(1);
});
