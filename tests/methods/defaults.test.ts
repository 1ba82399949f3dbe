// What the methods do where a recipe is silent, and what a stored run keeps of their former defaults.
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { mean, range } from "es-toolkit";
import { describe, expect, test } from "vitest";
import { ChatTokenizer } from "../../src/core/chat/tokenizer.js";
import { readModelConfig } from "../../src/engines/checkpoint/model-config.js";
import { plan, resultOf } from "../../src/index.js";
import { GENERAL_ANCHORS, GENERAL_ANCHORS_DIGEST } from "../../src/learn/data/general-anchors.js";
import { weighted } from "../../src/learn/losses/likelihood.js";
import { ttt, tttSettings } from "../../src/learn/methods/ttt.js";
import { adamStep } from "../../src/learn/schedule.js";
import { learnerConfigOf } from "../../src/serve/learners/config.js";
import { FORMER_DEFAULTS, fillDefaults } from "../../src/store/former-defaults.js";
import { packageFolder } from "../../src/support/places.js";
import { draw } from "../../src/support/random.js";
import { questionKey } from "../../src/tasks/stages/anchors.js";
import { quietJob, sharedEngine } from "../helpers/engine.js";
import { lines, vectors } from "../helpers/files.js";
import { finishRun, questions, recording, stageRecipe } from "../helpers/learning.js";
import { tinyModel } from "../helpers/tiny-model.js";
import { lora, tinyFilings, tinyRecipe } from "../helpers/tiny-recipe.js";

const planned = ({ recipe, file }, set = []) => resultOf(plan(file ?? recipe, { set }));
const identities = async (chain, set = []) =>
  (await planned(chain, set)).phases.map(({ training }) => training.identity);
const chunksOf = async (chain, set = []) => (await identities(chain, set)).map(({ setup }) => setup.ttt?.chunk);

describe.each([
  ["torch", {}],
  ["tfjs", { kind: "tfjs" }],
])("on %s, two TTT steps at the default rates", (_kind, engineSettings) => {
  /** `gain` makes an MLP's activations as large as a wide model's, and leaves its output as it was. */
  async function twoSteps({ gain = 1, length = 32, ...given }) {
    const folder = tinyModel({
      edit(tensors) {
        for (const [name, factor] of Object.entries({ up_proj: gain, down_proj: 1 / gain })) {
          const tensor = tensors[`model.layers.3.mlp.${name}.weight`];
          tensor.values = tensor.values.map((value) => value * factor);
        }
      },
    });
    const tokens = Int32Array.from(range(length), (place) => 3 + Math.floor(draw("row", place) * 50));
    const settings = tttSettings.parse({ method: "ttt", layers: [3], chunk: length / 4, steps: 2, ...given });
    const context = { model: await readModelConfig(folder), inherited: null, problem: expect.unreachable };
    const engine = await sharedEngine(engineSettings);
    await engine.load(folder);
    await engine.beginPhase({ seed: 1, ...ttt.setup(settings, context) });
    for (const step of [1, 2]) {
      await engine.forwardBackward(weighted([{ name: "row", tokens, firstTarget: 1 }]));
      await adamStep(engine, step, ttt.schedule(settings, 1));
    }
    const [fastOn] = await engine.score([{ tokens }]);
    const [fastOff] = await engine.score([{ tokens }], { fastWeights: false });
    return mean([...fastOn].map((logprob, index) => Math.abs(logprob - fastOff[index])));
  }

  test("move log-probabilities about as far, whatever the activations' size, the chunk and the fast rate", async () => {
    const moved = [];
    for (const trial of [{ gain: 100 }, { gain: 300 }, { gain: 100, length: 96 }, { gain: 100, fastRate: 30 }])
      moved.push(await twoSteps(trial));
    expect(Math.max(...moved)).toBeLessThan(0.15);
    expect(Math.max(...moved) / Math.min(...moved)).toBeLessThan(2);
    expect(await twoSteps({ gain: 300, moduleStepLimit: null })).toBeGreaterThan(5 * Math.max(...moved));
  });
});

describe("ttt's chunk", () => {
  const silent = (period) => ({ period, method: "ttt" });
  const longFilings = tinyFilings().map((filing) => ({ ...filing, text: `${filing.text} `.repeat(20) }));

  test("follows the rows, so that fast weights are trained and used", async () => {
    const { phases, warnings } = await planned(tinyRecipe({ phases: [silent(2015)] }));
    expect([phases[0].training.identity.setup.ttt.chunk, warnings]).toEqual([4, []]);
    const longer = tinyRecipe({ filings: longFilings, data: { maxTokens: 200 }, phases: [silent(2015)] });
    expect(await chunksOf(longer)).toEqual([32]);
  });

  test.each([
    ["questions", {}],
    ["text", { target: "text" }],
  ])("follows prompts that are shorter than the corpus's rows, for %s", async (_name, data) => {
    const chain = tinyRecipe({
      filings: longFilings,
      data: { maxTokens: 200, maxChars: 60, ...data },
      phases: [silent(2015)],
      ...("target" in data && { prompt: {} }),
    });
    const { phases, warnings } = await planned(chain);
    expect(phases[0].training.identity.setup.ttt.chunk).toBeLessThanOrEqual(8);
    expect(warnings.join()).not.toMatch(/chunk/);
  });

  test("follows the questions of a stage that trains on documents", async () => {
    const train = range(4).map((row) => ({ text: `Note ${row} on sales. `.repeat(60) }));
    const chain = stageRecipe({ stages: [{ name: "one", train }], phases: [{ stage: "one", method: "ttt" }] });
    expect((await chunksOf(chain))[0]).toBeLessThanOrEqual(8);
  });

  test("stays when later periods are added or evaluated, and later phases inherit it", async () => {
    const filings = [...longFilings.slice(0, 16), ...tinyFilings([2016, 2017])];
    const chain = tinyRecipe({ filings, phases: [silent(2015)], evaluate: { periods: [2015] } });
    const [first] = await identities(chain);
    const phases = JSON.stringify([silent(2015), lora(2016), silent(2017)]);
    const extended = await identities(chain, [`phases=${phases}`, "evaluate.periods=[2016, 2017]"]);
    expect(extended[0]).toEqual(first);
    expect(extended.map(({ setup }) => setup.ttt.chunk)).toEqual([16, 16, 16]);
  });

  test("is the checkpoint's, if that has one", async () => {
    const model = join(vectors, "qwen3-ttt");
    const chain = tinyRecipe({ model, filings: longFilings, data: { maxTokens: 400 }, phases: [silent(2015)] });
    expect(await chunksOf(chain)).toEqual([(await readModelConfig(model)).ttt.chunk]);
  });

  test("may be named again by a later phase, but not changed", async () => {
    const chain = tinyRecipe({ phases: [silent(2015), silent(2016)] });
    expect(await chunksOf(chain, ["phases.1.chunk=4"])).toEqual([4, 4]);
    await expect(planned(chain, ["phases.1.chunk=4096"])).rejects.toThrow(/chunk changes 4 to 4096/);
  });
});

test("sdpo's teacher stays as it began", async () => {
  const [{ setup }] = await identities(stageRecipe({ phases: [{ stage: "one", method: "sdpo" }] }));
  expect(setup.teacherRate).toBeUndefined();
});

describe("the general anchors", () => {
  const asked = GENERAL_ANCHORS.map(questionKey);

  test("are a penalty's by default, less any that a probe asks", async () => {
    const probe = [{ prompt: GENERAL_ANCHORS[0].at(-1).content, completion: "Oxygen." }, ...questions("probe", 2)];
    const chain = stageRecipe({
      probes: [{ name: "probe", eval: probe, scorer: "loss" }],
      phases: [{ stage: "one", method: "lora", rank: 2, learningRate: 0.01, kl: { maxNewTokens: 1 } }],
    });
    const calls = [];
    const { steps } = await finishRun(chain, { wrap: recording(calls, "scoreTop") });
    const tokenizer = await ChatTokenizer.open(chain.recipe.model);
    const expected = await Promise.all(GENERAL_ANCHORS.slice(1).map((chat) => tokenizer.encodePrompt(chat)));
    const replied = calls.flatMap(({ args: [rows] }) => rows.map(({ tokens }) => tokens.join()));
    expect(replied.sort()).toEqual(expected.map((tokens) => tokens.join()).sort());
    expect(steps.at(-1).kl).toBeGreaterThan(0);
  });

  test("are a served learner's too, where its penalty names none", async () => {
    const folder = tinyModel();
    const tokenizer = await ChatTokenizer.open(folder);
    const served = { model: await readModelConfig(folder), adapterRank: 0, tokenizer, context: 512 };
    const course = await learnerConfigOf("sdpo", { kl: { maxNewTokens: 1 } }, served, quietJob());
    const engine = await sharedEngine();
    await engine.load(folder);
    expect((await course.anchorsFor({ engine, tokenizer })).anchors).toHaveLength(GENERAL_ANCHORS.length);
  });

  test("share no question or system message with the shipped recipes' held-out rows", () => {
    const data = join(packageFolder, "recipes", "data");
    const files = readdirSync(data).filter((file) => /eval|capitals/.test(file));
    const said = files.flatMap((file) => lines(data, file).flatMap((row) => row.messages ?? [{ content: row.prompt }]));
    const contents = new Set(said.map(({ content }) => content));
    expect(contents.size).toBeGreaterThan(100);
    expect(GENERAL_ANCHORS.flat().filter(({ content }) => contents.has(content))).toEqual([]);
    expect(asked.join()).not.toMatch(/capital/);
    expect(new Set(asked).size).toBe(asked.length);
  });

  test("never change, since finished phases' identities have their hash", () => {
    expect(GENERAL_ANCHORS_DIGEST).toBe("47e9e9f6ce00ad5fad3fe8c65349f7e7dcc265529f2737f058e156435c92afa9");
  });
});

describe("with the former defaults", () => {
  async function formerIdentities(phases, data = {}) {
    const { recipe } = tinyRecipe({ filings: tinyFilings([2015, 2016, 2017], 40), phases, data });
    fillDefaults(recipe, FORMER_DEFAULTS);
    return identities({ recipe, file: undefined });
  }

  test("each method is planned as it was", async () => {
    const [first, second, third] = await formerIdentities([
      { period: 2015, method: "ttt", kl: {} },
      { period: 2016, method: "sdpo", replay: 0.2 },
      lora(2017, { replay: 0.2, online: true }),
    ]);
    expect([first.setup.ttt.chunk, first.schedule.tttStepLimit, first.kl.anchors]).toEqual([4096, undefined, 64]);
    expect([second.setup.teacherRate, second.replay.byPeriod, third.replay.byPeriod]).toEqual([0.05, undefined, true]);
  });

  test("a chunk is still inherited, replay with validation rows is by period, and a chosen penalty has written anchors", async () => {
    const phases = [
      { period: 2015, method: "ttt", chunk: 8 },
      { period: 2016, method: "ttt" },
      lora(2017, { replay: 0.2, validateBy: "loss", choose: { "kl.weight": [1, 3] } }),
    ];
    const [, second, third] = await formerIdentities(phases, { validation: 0.3 });
    expect([second.setup.ttt.chunk, third.replay.byPeriod, third.kl.anchors]).toEqual([8, true, 64]);
  });
});
