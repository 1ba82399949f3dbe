import { join } from "node:path";
import { expect, test } from "vitest";
import { StoppedError } from "../../src/index.js";
import { digest } from "../../src/support/files/hash.js";
import { packageFolder } from "../../src/support/places.js";
import { fingerprint, json, scratch, text } from "../helpers/files.js";
import { BY_LETTER, finishRun, followRun, problemsOf, stageRecipe } from "../helpers/learning.js";
import { mockEndpoint } from "../helpers/mock-endpoint.js";

const [workedMethod, workedTask] = [...text(packageFolder, "docs/extending.md").matchAll(/```js\n(.*?)```/gs)].map(
  ([, code]) => code.replace('from "gainchain"', `from ${JSON.stringify(join(packageFolder, "dist/index.js"))}`),
);

test("every method, stopped within each of its steps and between them, ends with the same bytes", {
  timeout: 600_000,
}, async () => {
  const mock = await mockEndpoint((prompt) => {
    const mark = digest(prompt).slice(0, 5);
    if (prompt.includes("<current>")) return `<instruction>${mark}</instruction>`;
    return JSON.stringify(
      prompt.includes("<lessons>")
        ? { bullets: [{ content: mark }] }
        : { lesson: mark, tags: { "oth-00001": "helpful" } },
    );
  });
  const [reflector, adapters] = [{ endpoint: mock.endpoint }, { rank: 2, learningRate: 0.02, batchSize: 3 }];
  const chain = stageRecipe({
    stages: ["one", "two"].map((name) => ({ name, scorer: "letter.mjs" })),
    files: { "letter.mjs": BY_LETTER, "own.mjs": workedMethod },
    data: { eval: 2 },
    phases: [
      { stage: "one", method: "ace", batchSize: 3, reflector, online: true, memoryTokens: 100 },
      { stage: "one", method: "gepa", calls: 30, reflector },
      { stage: "one", method: "icl", batchSize: 3, memoryTokens: 60 },
      { stage: "two", method: "lora", online: true, ...adapters },
      { stage: "two", method: "ttt", layers: [0, 2], chunk: 8, batchSize: 3, start: "next-token", carry: "period" },
      { stage: "two", method: "ridge", batchSize: 3, epochs: 2 },
      {
        stage: "two",
        method: "cartridge",
        positions: 6,
        conversations: 6,
        batchSize: 2,
        answerTokens: 3,
        reflector: { maxTokens: 3 },
      },
      { stage: "two", method: "sdft", replay: 0.2, ...adapters },
      { stage: "two", method: "grpo", samples: 3, ...adapters },
      { stage: "two", method: "sdpo", samples: 3, teacherRate: 0.5, ...adapters },
      { stage: "two", method: "own", module: "own.mjs", options: { samples: 3 }, ...adapters },
      { stage: "two", method: "ace", batchSize: 3, reflector: { maxTokens: 3 }, memoryTokens: 100 },
      { stage: "two", method: "gepa", calls: 24, reflector: { maxTokens: 8 } },
    ],
  });
  const unbroken = await finishRun(chain);
  const out = join(scratch(), "run");
  const taken = [];
  // Once in each phase as its second step begins, and once when that step has sampled.
  const stopped = new Set();
  for (let isDone = false; !isDone; ) {
    const once = (moment, stop) => {
      const { phase, step } = taken.at(-1) ?? {};
      if (step === 1 && !stopped.has(moment + phase) && stopped.add(moment + phase)) stop();
    };
    const onEvent = (event, stop) => event.type === "step" && taken.push(event) && once("between", stop);
    const wrap = (engine, stop) => ({
      ...engine,
      sample: (...args) => engine.sample(...args).finally(() => once("within", stop)),
    });
    const { error, result } = await followRun(chain, { onEvent, wrap }, { out });
    if (error && !(error instanceof StoppedError)) throw error;
    isDone = result !== undefined;
  }
  const named = (steps) => steps.map(({ phase, step }) => `${phase} ${step}`);
  expect([named(taken), stopped.size > 12]).toEqual([named(unbroken.steps), true]);
  expect(fingerprint(out)).toEqual(fingerprint(chain.out));
  expect(Object.keys(json(out, "phases/two-ace/phase.json").memory)).toEqual(
    expect.arrayContaining(["playbook", "examples"]),
  );
  expect(unbroken.warnings).toMatch(
    /two-ace had nothing to learn from: no bullet was added. Of 8 reflections, 8 couldn't be parsed/,
  );
});

test("the docs' own task runs, and a changed or unsound module is named", async () => {
  const chain = stageRecipe({
    stages: [{ name: "sums", task: "task.mjs", train: null, eval: null }],
    files: {
      "task.mjs": workedTask,
      "own.mjs": workedMethod,
      "changed.mjs": `${workedMethod}\n`,
      "empty.mjs": "export default {};",
      "wild.mjs": "export default () => 7;",
    },
    data: { train: 4, eval: 4 },
    phases: [{ stage: "sums", method: "own", module: "own.mjs", rank: 2 }],
  });
  const { result, steps } = await finishRun(chain);
  expect([result.gain.learned.n, steps[0].counts]).toEqual([4, { kept: expect.any(Number) }]);
  const changed = await followRun(chain, {}, { set: [`phases.0.module=${join(chain.folder, "changed.mjs")}`] });
  expect(changed.error.message).toMatch(/would replace 1 finished phase/);
  expect(
    await problemsOf(chain, [`phases.0.module=${join(chain.folder, "empty.mjs")}`, "stages.0.task=absent.mjs"]),
  ).toMatch(/empty.mjs must be an object with a function step.*There is no file .*absent.mjs/s);
  const wild = await followRun(
    chain,
    {},
    { set: [`stages.0.scorer=${join(chain.folder, "wild.mjs")}`], out: join(scratch(), "run") },
  );
  expect(wild.error.message).toMatch(/wild.mjs gave 7 for row .*, but a reward lies from 0 to 1/);
});
