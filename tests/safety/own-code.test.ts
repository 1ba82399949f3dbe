// A user's method, task or scorer may go wrong in any way. It is named, and nothing hangs.
import { existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { GainchainError, InputError, plan, resultOf, StoppedError } from "../../src/index.js";
import { ends, gainchain } from "../helpers/command.js";
import { follow } from "../helpers/engine.js";
import { fingerprint, text, write } from "../helpers/files.js";
import { finishRun, followRun, stageRecipe } from "../helpers/learning.js";

const PRELUDE = `import fs from "node:fs"; import { execSync } from "node:child_process";
const beside = (name) => new URL(name, import.meta.url);\n`;
const HANGS = {
  "a promise": "await new Promise(() => {});",
  "a loop": "await null; for (;;);",
  "a program": 'execSync("sleep 1000");',
};

const withMethod = (step, more = {}) =>
  stageRecipe({
    files: { "own.mjs": `${PRELUDE}export default { trainsAdapters: true, async step(turn) { ${step} } };` },
    phases: [{ stage: "one", method: "own", module: "own.mjs", rank: 1, batchSize: 2, ...more }],
  });
const withTask = (rows) =>
  stageRecipe({
    stages: [{ name: "one", task: "task.mjs", eval: null }],
    files: { "task.mjs": `${PRELUDE}export default { ${rows} };` },
    phases: [{ stage: "one", method: "lora" }],
  });
const withScorer = (body) =>
  stageRecipe({
    stages: [{ name: "one", scorer: "score.mjs" }],
    files: { "score.mjs": `${PRELUDE}export default async () => { ${body} };` },
    phases: [{ stage: "one", method: "icl" }],
  });

const ROW = "{ tokens: Int32Array.of(3, 4, 5), nextTokenWeight: 0.5 }";

test.for([
  ['throw new TypeError("boom");', /: boom \(at own.mjs:3\)$/],
  ['throw "text";', /: text$/],
  ["process.exit(0);", /its process ended with status 0/],
  ["return [];", /it returned a list, but must return an object/],
  ["return { rows: turn.batch };", /rows\[0\].tokens, which must be a list of token ids/],
  ["return { rows: turn.batch[0].rows };", /rows\[0\].firstTarget, .*weighted\(rows\)/],
  ["return { rows: [{ tokens: [3] }] };", /rows\[0\], which must have targets or nextTokenWeight/],
  ['return { rows: "all" };', /rows, which must be a list of rows/],
  [`return { rows: [{ ...${ROW}, tokens: [1, 1e9] }] };`, /tokens, which must hold only token ids from 0 to/],
  [`return { rows: [{ ...${ROW}, nextTokenWeight: NaN }] };`, /nextTokenWeight, which must be a finite number/],
  ["return { rows: [{ tokens: [3], targets: { positions: [1], tokens: [3], weights: [1] } }] };", /positions within/],
  ["return { rows: [{ tokens: [3], targets: { positions: [0], tokens: [3], weights: [] } }] };", /as many target/],
  ["return { memory: { notes: 5 } };", /memory.notes, which is wrong/],
  ['return { counts: { kept: "many" } };', /counts.kept, which must be a number/],
  ["const scratch = {}; scratch.self = scratch; return { scratch };", /circular/],
  ["await turn.attempt(7);", /: attempt: /],
])("a step that does `%s` is named, with its rows", async ([step, cause]) => {
  const { error } = await followRun(withMethod(step));
  expect(error).toBeInstanceOf(GainchainError);
  expect(error.message).toMatch(/own.mjs failed in step 1, on \["one\d","one\d"\]: /);
  expect(error.message).toMatch(cause);
});

test("a step that hangs is given up, and the run goes on from the step before", async () => {
  const chain = withMethod(
    `if (turn.step === 3 && fs.existsSync(beside("hang"))) for (;;); return { rows: [${ROW}] };`,
  );
  await finishRun(chain);
  write(join(chain.folder, "hang"), "");
  const out = join(chain.folder, "broken");
  const impatient = { onEvent: ({ step }) => step === 1 && vi.stubEnv("GAINCHAIN_TIMEOUT", "2") };
  expect((await followRun(chain, impatient, { out })).error.message).toMatch(
    /own.mjs failed in step 3.*no answer for 2s/,
  );
  vi.unstubAllEnvs();
  rmSync(join(chain.folder, "hang"));
  expect((await finishRun(chain, {}, { out })).steps.map(({ step }) => step)).toEqual([3, 4]);
  expect(fingerprint(out)).toEqual(fingerprint(chain.out));
});

test("what a step samples through the engine is returned to it, and counted", async () => {
  const step = `const params = { samples: 2, maxNewTokens: 4, temperature: 1, topP: 1, stopTokens: [], given: [[5]] };
    const [{ samples, given }] = await turn.engine.sample([{ tokens: Int32Array.of(3, 4, 5), seed: 1 }], params);
    return { counts: { sampled: samples.flat().length, scored: given.length } };`;
  const { steps } = await finishRun(withMethod(step, { steps: 1 }));
  expect(steps).toMatchObject([{ tokens: 11, counts: { sampled: 8, scored: 1 } }]);
});

test("the time that the model takes isn't held against a step", async () => {
  const chain = withMethod("await turn.attempt(turn.batch);", { steps: 2 });
  let isSlow = false;
  const onEvent = ({ step }) => {
    if (step) isSlow = step === 1;
    if (step) vi.stubEnv("GAINCHAIN_TIMEOUT", isSlow ? "2" : "");
  };
  const slowly = (result) => new Promise((resolve) => setTimeout(resolve, isSlow ? 3000 : 0, result));
  const wrap = (engine) => ({ ...engine, sample: (...args) => engine.sample(...args).then(slowly) });
  expect((await finishRun(chain, { onEvent, wrap })).steps).toHaveLength(2);
});

test.for(Object.entries(HANGS))(
  "a scorer stuck in %s gives way to a stop, and leaves nothing running",
  async ([, hang]) => {
    const chain = withScorer(`fs.writeFileSync(beside("pid"), String(process.pid)); ${hang}`);
    const pid = join(chain.folder, "pid");
    let watch = null;
    const onEvent = (_, stop) => {
      watch ??= setInterval(() => existsSync(pid) && text(pid) && stop(), 20);
    };
    const { error } = await followRun(chain, { onEvent }).finally(() => clearInterval(watch));
    expect([error instanceof StoppedError, await ends(text(pid))]).toEqual([true, true]);
  },
);

test.for(["SIGTERM", "SIGKILL"])("a task stuck in a loop doesn't outlast %s", async (signal) => {
  const chain = withTask('eval() { fs.writeFileSync(beside("pid"), String(process.pid)); for (;;); }');
  const [child, pid] = [gainchain(["plan", chain.file]), join(chain.folder, "pid")];
  await child.until(() => existsSync(pid) && text(pid));
  process.kill(child.pid, signal);
  expect([(await child).exitCode, await ends(text(pid))]).toEqual([signal === "SIGTERM" ? 75 : undefined, true]);
});

test.for([
  [
    '*eval() { for (;;) yield { prompt: "a", completion: "b" }; }',
    /task.mjs failed in eval: it gave more than the limit of 2,000,000 rows/,
  ],
  ['*eval() { for (;;) yield { text: "a".repeat(1e6) }; }', /more than the limit of .* 250 MB/],
  ['eval() { throw new Error("no data"); }', /task.mjs failed in eval: no data \(at task.mjs:3\)/],
  ["eval: () => 5", /it gave 5, but must give a list of rows/],
  ["eval: () => [() => {}]", /task.mjs, eval row 1/],
])("a task with `%s` is refused", async ([rows, cause]) => {
  const { error } = await follow(() => plan(withTask(rows).file));
  expect([error instanceof InputError, error.message]).toEqual([true, expect.stringMatching(cause)]);
});

test("a task's time counts from its last row, and a module that never loads is given up", async () => {
  vi.stubEnv("GAINCHAIN_TIMEOUT", "3");
  const pause = "await new Promise((resolve) => setTimeout(resolve, 500));";
  await resultOf(
    plan(
      withTask(
        `async *eval() { for (let row = 0; row < 8; row++) { ${pause} yield { prompt: "Q" + row, completion: "b" }; } }`,
      ).file,
    ),
  );
  await expect(resultOf(plan(withTask("eval: await new Promise(() => {})").file))).rejects.toThrow(
    /task.mjs can't be loaded: it gave no answer for 3s/,
  );
});
