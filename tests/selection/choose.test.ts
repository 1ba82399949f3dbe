// choose, patience and the gate, on a tiny model.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { minBy } from "es-toolkit";
import { beforeAll, describe, expect, test } from "vitest";
import { plan, predict, resultOf, StoppedError, status } from "../../src/index.js";
import { gainTable } from "../../src/report/table.js";
import { finish, TWO_PROCESSES } from "../helpers/engine.js";
import { fingerprint, json, lines, scratch, text } from "../helpers/files.js";
import { finishRun, followRun, problemsOf } from "../helpers/learning.js";
import { lora, tinyFilings, tinyRecipe, ttt } from "../helpers/tiny-recipe.js";
import { phase, phasesOf, saying, stage, validated, weightsOf } from "./helpers.js";

describe("a choice among three rates", () => {
  const chain = validated({ phases: [phase("one", { choose: { learningRate: [3, 3e-3, 1e-9] } })] });
  let outcome = null;
  beforeAll(async () => {
    outcome = await finishRun(chain);
  });

  test("picks the middle one, drops the others early and records them all", () => {
    const [{ chosen, accepted, candidates }] = phasesOf(chain.out);
    expect([chosen, accepted]).toEqual([{ learningRate: 3e-3 }, true]);
    expect(candidates.map(({ outcome, steps }) => [outcome, steps])).toEqual([
      ["diverged", 1],
      ["finished", 8],
      ["dropped", 4],
    ]);
    expect(gainTable(outcome.result.gain)).toMatch(/one-lora +learningRate 0.003 +loss \d.* chosen/);
    expect(text(chain.out, "report.html")).toContain("Choices");
    expect(Object.keys(fingerprint(chain.out)).filter((file) => /states|candidates.*model/.test(file))).toEqual([]);
  });

  test("hands on what that rate alone would, and counts every candidate's cost", async () => {
    const alone = validated({ phases: [phase("one")] });
    await finishRun(alone);
    expect(weightsOf(chain.out)).toEqual(weightsOf(alone.out));
    const learning = (out) => Number(text(out, "charts/cost.csv").match(/learning,(\d+)/)[1]);
    expect(learning(chain.out)).toBeGreaterThan(1.5 * learning(alone.out));
    expect(text(alone.out, "charts/loss-one-lora.csv").match(/validation/g)).toHaveLength(4);
    const [chosen, plain] = await Promise.all([chain, alone].map(({ file }) => resultOf(plan(file))));
    expect(chosen.phases[0].training.tokens).toBe(3 * plain.phases[0].training.tokens);
    expect(chosen.diskBytes).toBeGreaterThan(plain.diskBytes);
    expect((await status(chain.out)).phases[0]).toMatchObject({ state: "done", step: 13, steps: 13 });
  });

  test.for(Object.entries(TWO_PROCESSES))(
    "is the same with two processes, %s",
    { tags: ["long"] },
    async ([, settings]) => {
      const set = ["phases.0.choose.blend=[0.5, 1]", "phases.0.gate=true", "phases.0.kl={anchors: 4, maxNewTokens: 3}"];
      const [one, two] = [join(scratch(), "run"), join(scratch(), "run")];
      await finishRun(chain, {}, { out: one, set });
      await finishRun(chain, { settings }, { out: two, set });
      const [expected, actual] = [phasesOf(one)[0], phasesOf(two)[0]];
      expect([actual.chosen, actual.accepted]).toEqual([expected.chosen, true]);
      const near = ({ score }) => (score === null ? null : expect.closeTo(score, 3));
      expect(actual.candidates.map(({ score }) => score)).toEqual(expected.candidates.map(near));
    },
  );
});

test.for(["lora", "grpo"])(
  "a %s candidate that diverges loses, and if all do the incoming state goes on",
  async (method) => {
    const more = method === "grpo" ? { method, validateBy: "loss", samples: 2 } : {};
    const chain = validated({
      stages: [stage("one", "yes", { scorer: "letter.mjs" })],
      files: { "letter.mjs": "export default (output) => /^[a-m]/.test(output);" },
      phases: [
        phase("one", { ...more, choose: { learningRate: [1e30, 3e-3] } }),
        phase("one", { ...more, choose: { learningRate: [1e30, 1e31] } }),
      ],
    });
    await finishRun(chain);
    const [first, second] = phasesOf(chain.out);
    expect([first.candidates[0].outcome, first.chosen]).toEqual([
      expect.stringMatching(/diverged|dropped/),
      { learningRate: 3e-3 },
    ]);
    expect([second.accepted, second.chosen, second.checkpoint]).toEqual([false, null, first.checkpoint]);
  },
);

describe("the gate", () => {
  const filings = tinyFilings([2015, 2016, 2017, 2018], 32);
  const gated = { gate: true, learningRate: 3e-3 };
  const chain = tinyRecipe({
    filings,
    data: { validation: 0.4 },
    phases: [
      lora(2015, gated),
      ttt(2016, { gate: true, learningRate: 3 }),
      lora(2016, { gate: true, learningRate: 3 }),
      lora(2017, gated),
    ],
    checkpoints: { keep: 1 },
  });

  test("refuses phases at a rate of 3, says why, and the state before goes on", async () => {
    const { result, warnings } = await finishRun(chain);
    expect(result.gain.phases.map(({ accepted }) => accepted)).toEqual([true, false, false, true]);
    expect(result.gain.verdict.notes.join("\n")).toMatch(
      /2016-lora was refused: it diverged .step \d: its weights have changed by [\d,]+ times their size/,
    );
    expect(warnings).toMatch(/2016-ttt was refused/);
    const answers = (name) => lines(chain.out, "phases", name, "predictions.jsonl");
    expect(answers("2016-lora")).toEqual(answers("2015-lora"));
    expect(Object.keys(weightsOf(chain.out))).toEqual(["phases/2017-lora/model/model.safetensors"]);
    expect(existsSync(join(chain.out, "phases/2016-lora/adapter"))).toBe(false);
    // The refused TTT phase leaves no fast weights behind.
    expect(json(chain.out, "phases/2017-lora/model/config.json").ttt_layers).toBeUndefined();
    expect((await finishRun(chain)).enginesOpened).toBe(0);
  });

  test("a run that ends in a refused phase predicts from the one before", async () => {
    const out = join(scratch(), "run");
    await finishRun(
      chain,
      {},
      { out, set: [`phases=${JSON.stringify([chain.recipe.phases[0], chain.recipe.phases[2]])}`] },
    );
    const ask = (more) => finish((options) => predict(out, [chain.recipe.data.filings], { ...options, ...more }));
    const [last, first] = [await ask({}), await ask({ phase: "2015-lora" })];
    expect([last.result, last.warnings]).toEqual([first.result, expect.stringMatching(/2016-lora was refused/)]);
  });

  test("refuses a phase that forgets an earlier stage, unless told to look at its own alone", async () => {
    const learns = { learningRate: 0.02, steps: 20, gate: true };
    const chain = validated({
      stages: [stage("one", "yes"), stage("two", "no")],
      phases: [phase("one", learns), phase("two", learns)],
    });
    await finishRun(chain);
    expect(phasesOf(chain.out)[1].refusal).toMatch(/on the \d+ validation rows of one it was worse .* margin is 0.2/);
    for (const change of ["validateOn=period", "gate={margin: 100}"]) {
      await finishRun(chain, {}, { set: [`phases.1.${change}`], replace: true });
      expect(phasesOf(chain.out)[1].accepted).toBe(true);
    }
  });
});

/** Its validation rows disagree with a part of its training rows, so training on and on makes them worse. */
const overfitting = () =>
  validated({
    stages: [
      stage("one", "", {
        train: saying("one", 24, "").map((row, place) => ({ ...row, completion: `yes ${place * 37}` })),
        eval: saying("held", 2, "yes"),
      }),
    ],
    phases: [
      phase("one", {
        learningRate: 0.03,
        rank: 8,
        steps: 200,
        schedule: "constant",
        warmup: 0,
        patience: 3,
        validateEvery: 2,
      }),
    ],
  });

test("patience stops a phase, and hands on its best step", async () => {
  const chain = overfitting();
  await finishRun(chain);
  const steps = lines(chain.out, "phases/one-lora/steps.jsonl");
  const best = minBy(
    steps.filter((step) => "validationLoss" in step),
    (step) => step.validationLoss,
  ).step;
  expect([phasesOf(chain.out)[0].bestStep, steps.length]).toEqual([best, best + 6]);
  const out = join(scratch(), "run");
  await finishRun(chain, {}, { out, set: ["phases.0.patience=null", `phases.0.steps=${best}`] });
  expect(weightsOf(out)).toEqual(weightsOf(chain.out));
});

test("stopped anywhere, within candidates and validations too, it ends with the same bytes", async () => {
  const chain = overfitting();
  const set = [
    "phases.0.steps=12",
    "phases.0.patience=1",
    "phases.0.choose={learningRate: [0.1, 3, 0.01], blend: [0.5, 1]}",
    "phases.0.gate=true",
    "phases.0.kl={anchors: 3, maxNewTokens: 2, batchSize: 2}",
  ];
  await finishRun(chain, {}, { set });
  const out = join(scratch(), "run");
  let stops = 0;
  for (let isDone = false; !isDone; stops++) {
    // A few engine calls further each time, or it might never get past the same one.
    let calls = 0;
    const wrap = (engine, stop) =>
      Object.fromEntries(
        Object.entries(engine).map(([name, own]) => [
          name,
          ["score", "sample", "forwardBackward"].includes(name)
            ? (...args) => own(...args).finally(() => ++calls === 2 + (stops % 7) && stop())
            : own,
        ]),
      );
    const { error, result } = await followRun(chain, { wrap }, { out, set });
    if (error && !(error instanceof StoppedError)) throw error;
    isDone = result !== undefined;
  }
  expect(stops).toBeGreaterThan(10);
  expect(fingerprint(out)).toEqual(fingerprint(chain.out));
});

test.for([
  [["data.validation=null", "phases.0.gate=true"], /phases\[0\].gate needs validation rows/],
  [["data.validation=null", "phases.0.choose={rank: [1, 2]}"], /phases\[0\].choose needs validation rows/],
  [
    ["data.validation=0.02", "phases.0.patience=2"],
    /patience needs 3 validation rows or more to decide by loss, but one has [0-2]/,
  ],
  [["data.validation=0.9999"], /All its training rows are set aside/],
  [
    ["phases.0.choose={learningRat: [1]}"],
    /choose has learningRat 1, but learningRat isn't a setting. Did you mean learningRate/,
  ],
  [["phases.0.choose={rank: [2, -1]}"], /has rank -1, but rank is -1, but must be above 0/],
  [["phases.0.choose={layers: [[0], [99]]}"], /layers has 99/],
  [["phases.0.choose={method: [ttt]}"], /choose.method can't be chosen/],
  [
    ["phases.0.choose={rank: [1, 2]}", "phases.0.steps=null", "phases.0.online=true"],
    /choose can't be set in an online phase/,
  ],
])("plan refuses %j", async ([set, cause]) => {
  expect(await problemsOf(validated({ phases: [phase("one")] }), set)).toMatch(cause);
});
