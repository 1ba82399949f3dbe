// The KL penalty, blending, replay, and forking.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { countBy, range, sum } from "es-toolkit";
import fc from "fast-check";
import { expect, test } from "vitest";
import { openSafetensors } from "../../src/engines/in-process/safetensors.js";
import { fork, resume } from "../../src/index.js";
import { divergence, klPenalty } from "../../src/learn/losses/kl.js";
import { finish, follow, TWO_PROCESSES } from "../helpers/engine.js";
import { fingerprint, json, lines, scratch } from "../helpers/files.js";
import { finishRun, stageRecipe } from "../helpers/learning.js";
import { lora, tinyRecipe } from "../helpers/tiny-recipe.js";
import { phase, phasesOf, saying, stage, weightsOf } from "./helpers.js";

test("the penalty's weights are its negated derivatives, and vanish where the two models agree", () => {
  const logShares = fc
    .array(fc.double({ min: 0.05, max: 1, noNaN: true }), { minLength: 5, maxLength: 5 })
    .map((sizes) => sizes.slice(1).map((size) => Math.log(size / sum(sizes))));
  fc.assert(
    fc.property(logShares, logShares, (p, q) => {
      const { value, weights } = divergence(p, q);
      const slopes = q.map((own, token) => (divergence(p, q.with(token, own + 1e-7)).value - value) / 1e-7);
      expect(weights).toEqual(slopes.map((slope) => expect.closeTo(-slope, 3)));
      expect(value).toBeGreaterThan(-1e-12);
      expect(divergence(p, p)).toEqual({ value: 0, weights: [0, 0, 0, 0] });
    }),
    { seed: 1 },
  );
});

test("soft targets share the penalty's weight as the reference does, with no scoring pass, in the steps that have one", async () => {
  const shares = range(16).map((token) => (token + 1) / 136);
  const anchors = [{ tokens: [5, 6], likeliest: range(16), logprobs: shares.map((share) => Math.log(0.9 * share)) }];
  const kl = { weight: 0.5, batchSize: 1, every: 2, softTargets: true };
  const penaltyAt = (step) => klPenalty({ anchors, kl }, { step, seed: 0 }, { score: () => expect.unreachable() });
  const { rows, ...logged } = await penaltyAt(3);
  expect([...rows[0].targets.weights]).toEqual(shares.map((share) => expect.closeTo(0.5 * share, 6)));
  expect(logged).toEqual({});
  expect(await penaltyAt(2)).toBeUndefined();
});

const METHODS = {
  lora: {},
  ttt: { method: "ttt", rank: undefined, layers: [0, 2], chunk: 4 },
  sdft: { method: "sdft", batchSize: 2 },
};

test.for(Object.entries(METHODS))("a KL penalty keeps %s close on anchors", async ([, settings]) => {
  const klOf = async (weight) => {
    const chain = stageRecipe({
      stages: [stage("one", "yes")],
      files: {
        "anchors.jsonl": '{"prompt": "Tell me more."}\n{"messages": [{"role": "user", "content": "And then?"}]}\n',
      },
      phases: [
        phase("one", { ...settings, learningRate: 0.01, kl: { weight, anchors: "anchors.jsonl", maxNewTokens: 4 } }),
      ],
    });
    return (await finishRun(chain)).steps.map(({ kl }) => kl);
  };
  const [loose, tight] = [await klOf(1e-6), await klOf(100)];
  expect(tight[0]).toBeCloseTo(0, 4);
  expect(tight.at(-1)).toBeLessThan(loose.at(-1) / 2);
});

test("the penalty is towards the base model or the incoming one, on anchors that the model wrote", async () => {
  const held = (towards) =>
    phase("one", { steps: 1, learningRate: 1e-9, kl: { towards, anchors: 6, maxNewTokens: 4 } });
  const chain = stageRecipe({
    stages: [stage("one", "yes")],
    phases: [phase("one", { learningRate: 0.02 }), held("incoming"), held("base")],
  });
  const [incoming, base] = (await finishRun(chain)).steps.slice(-2).map(({ kl }) => kl);
  expect(incoming).toBeCloseTo(0, 4);
  expect(base).toBeGreaterThan(0.01);
});

test.for([
  ["torch", {}],
  ["tfjs", { kind: "tfjs" }],
  ["two sharded processes", TWO_PROCESSES.sharded],
])(
  "on %s, a blend hands on that share of each weight's change, whose size is measured",
  { tags: ["long"] },
  async ([, settings]) => {
    for (const method of [METHODS.lora, METHODS.ttt]) {
      const chain = stageRecipe({
        stages: [stage("one", "yes")],
        phases: [phase("one", { ...method, name: "own", steps: 2 })],
      });
      const out = join(scratch(), "run");
      let measured = NaN;
      const wrap = (engine) => ({
        ...engine,
        async exportCheckpoint(...args) {
          measured = await engine.relativeChange();
          return engine.exportCheckpoint(...args);
        },
      });
      await finishRun(chain, { settings, wrap });
      await finishRun(chain, { settings }, { out, set: ["phases.0.blend=0.25"] });
      const folders = [chain.recipe.model, join(chain.out, "phases/own/model"), join(out, "phases/own/model")];
      const [before, whole, blended] = await Promise.all(
        folders.map((folder) => openSafetensors(join(folder, "model.safetensors"))),
      );
      let [largest, worst, changed, size] = [0, 0, 0, 0];
      for (const [name, tensor] of whole) {
        const [end, mixed] = [await tensor.read(), await blended.get(name).read()];
        const start = (await before.get(name)?.read()) ?? (name.includes("ttt_conv") ? end.map(() => 0) : end);
        const counts = before.has(name) && end.some((value, index) => value !== start[index]);
        for (const [index, value] of end.entries()) {
          if (counts) [changed, size] = [changed + (value - start[index]) ** 2, size + start[index] ** 2];
          largest = Math.max(largest, Math.abs(value - start[index]));
          worst = Math.max(worst, Math.abs(0.75 * start[index] + 0.25 * value - mixed[index]));
        }
      }
      expect([largest > 1e-4, worst < 1e-6]).toEqual([true, true]);
      expect(measured / Math.sqrt(changed / size)).toBeCloseTo(1, 3);
    }
  },
);

const COUNTING = `export default { trainsAdapters: true, step: ({ batch }) => ({ counts: Object.fromEntries(batch.map(({ period }) => [period, batch.filter((own) => own.period === period).length])) }) };`;

test("replay can count each earlier stage the same, and joins every block of an online phase", async () => {
  const sizes = { large: 60, small: 2, now: 12 };
  const own = (name, more) => ({ stage: name, method: "own", module: "count.mjs", rank: 1, batchSize: 4, ...more });
  const chain = stageRecipe({
    // Ids repeat from stage to stage, as row numbers do.
    stages: Object.entries(sizes).map(([name, size]) =>
      stage(name, "yes", { train: saying(name, size, "yes").map((row, id) => ({ ...row, id })) }),
    ),
    files: { "count.mjs": COUNTING },
    phases: [
      own("large", { steps: 1 }),
      own("small"),
      own("now", { replay: 0.5, online: true }),
      own("now", { replay: 0.5, name: "by-row", replayBy: "row" }),
      own("now", { replay: 0.5, name: "by-default" }),
    ],
  });
  const { steps } = await finishRun(chain);
  const countsOf = (name) => steps.filter((step) => step.phase === name).map(({ counts }) => counts);
  expect(countsOf("now-own")).toEqual(range(3).map(() => ({ now: 4, large: 2, small: 2 })));
  expect(sum(countsOf("by-row").map(({ large = 0 }) => large))).toBeGreaterThanOrEqual(10);
  expect(sum(countsOf("by-default").map(({ small = 0 }) => small))).toBe(6);
  expect(countBy(lines(chain.out, "phases/now-own/online.jsonl"), ({ arm }) => arm)).toEqual({
    stateful: 12,
    stateless: 12,
  });
});

test("a fork keeps the phases up to one, untouched, and trains the rest with other settings", async () => {
  const chain = tinyRecipe({ phases: [{ ...lora(), periods: [2015, 2016, 2017] }], checkpoints: { keep: 2 } });
  await finishRun(chain);
  const [before, out] = [fingerprint(chain.out), join(scratch(), "fork")];
  const forking = (more) => (options) =>
    fork(chain.out, { phase: "2016-lora", out, set: ["phases.0.rank=1"], ...options, ...more });

  expect((await follow(forking({ phase: "2015-lora" }))).error.message).toMatch(
    /pruned.* can be forked from 2016-lora, 2017-lora/,
  );
  expect((await follow(forking({ set: ["data.train=5"] }))).error.message).toMatch(
    /keeps 2015-lora as it is, but .* training rows differ/,
  );
  expect(existsSync(out)).toBe(false);

  const stopped = await follow(forking(), { onEvent: ({ type }, stop) => type === "step" && stop() });
  const { trained, evaluated } = await finish((options) => resume(out, options));
  expect([stopped.trained, stopped.evaluated, trained]).toEqual([["2017-lora"], [], ["2017-lora"]]);
  expect(evaluated.filter((subject) => !subject.startsWith("2017-lora"))).toEqual([]);
  expect(json(out, "phases/2017-lora/adapter/adapter_config.json").r).toBe(1);
  expect(phasesOf(out).slice(0, 2)).toEqual(phasesOf(chain.out).slice(0, 2));
  expect((await finish(forking())).trained).toEqual([]);

  const direct = tinyRecipe({ phases: [lora(2015), lora(2016), lora(2017, { rank: 1 })], checkpoints: { keep: 2 } });
  await finishRun(direct);
  expect(weightsOf(out)).toEqual(weightsOf(direct.out));
  await finish((options) => resume(out, { set: ["checkpoints.keep=1"], ...options }));
  expect(fingerprint(chain.out)).toEqual(before);
});
