// plan's time, on a clock that only the engine's work moves, so that no test depends on the machine's speed.
import { sumBy } from "es-toolkit";
import { afterEach, expect, test, vi } from "vitest";
import { plan } from "../../src/index.js";
import { finish } from "../helpers/engine.js";
import { finishRun, stageRecipe } from "../helpers/learning.js";
import { mockEndpoint } from "../helpers/mock-endpoint.js";
import { lora, tinyFilings, tinyRecipe, ttt } from "../helpers/tiny-recipe.js";

afterEach(() => vi.restoreAllMocks());

const tokensOf = (rows) => sumBy(rows, ({ tokens }) => tokens.length);
const MILLISECONDS = {
  forwardBackward: (rows) => 0.3 * tokensOf(rows),
  sample: (rows) => 0.1 * tokensOf(rows),
  score: (rows) => 0.05 * tokensOf(rows),
  optimStep: () => 5,
  ridgeStep: (write) => (write ? 50 : 1),
  saveState: () => 2,
  exportCheckpoint: () => 20,
  load: () => 10,
};

function clocked() {
  const spent = { all: 0 };
  const origin = Math.round(performance.now());
  vi.spyOn(performance, "now").mockImplementation(() => origin + spent.all);
  const charging =
    (engine, name, cost) =>
    (given, ...rest) => {
      spent.all += cost(given);
      return engine[name](given, ...rest);
    };
  const wrap = (engine) => ({
    ...engine,
    ...Object.fromEntries(Object.entries(MILLISECONDS).map(([name, cost]) => [name, charging(engine, name, cost)])),
  });
  return { spent, wrap };
}

const timeOf = async ({ file }, hooks = {}) =>
  (await finish((options) => plan(file, { ...options, time: true }), hooks)).result.time;

test("the time is that of the run, with candidates, a gate, controls, memory and answers within a phase", {
  tags: ["long"],
}, async () => {
  const chain = tinyRecipe({
    filings: tinyFilings([2015, 2016, 2017, 2018], 16),
    data: { validation: 0.4 },
    phases: [
      lora(2015, { choose: { learningRate: [0.001, 0.002] } }),
      ttt(2016, { gate: { require: "no-harm" }, learningRate: 1e-5 }),
      { period: 2017, method: "ridge", layers: [3] },
      { period: 2017, method: "icl", memoryTokens: 100, validateBy: "loss" },
    ],
    evaluate: { controls: ["previous", "reset"], every: 2 },
  });
  const { spent, wrap } = clocked();
  const time = await timeOf(chain, { wrap });
  const trial = { ...spent };
  const { warnings } = await finishRun(chain, { wrap });
  expect(warnings).not.toMatch(/refused/);
  const real = (spent.all - trial.all) / 1000;
  expect(Math.abs(time.total / real - 1)).toBeLessThan(0.1);
  expect(time.caveats).toEqual(["A hopeless candidate is dropped early, which may shorten 2015-lora."]);
});

test("it calls no endpoint, and names what it leaves out", async () => {
  const { endpoint, requests } = await mockEndpoint(() => "No call is expected.");
  const phases = [
    { stage: "one", method: "ace", reflector: { endpoint } },
    { stage: "one", method: "lora", rank: 2, patience: 1, kl: { weight: 1 } },
  ];
  const time = await timeOf(stageRecipe({ phases, data: { validation: 0.3 } }));
  expect(time.phases.map(({ training }) => training)).toEqual([null, expect.any(Number)]);
  expect(time.caveats).toEqual([
    "The endpoint isn't called, so there is no time for the training of one-ace.",
    "The KL penalty and its anchors are left out of one-lora.",
    "Early stopping may shorten one-lora.",
  ]);
  expect(requests).toEqual([]);
});
