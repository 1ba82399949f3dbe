import { appendFileSync } from "node:fs";
import { join } from "node:path";
import { countBy, omit, range } from "es-toolkit";
import { expect, onTestFinished, test, vi } from "vitest";
import { readLog } from "../../src/store/logs.js";
import { ProgressLog } from "../../src/store/run/activity.js";
import { RunFolder } from "../../src/store/run/run-folder.js";
import { lines, scratch, text } from "../helpers/files.js";
import { finishRun } from "../helpers/learning.js";
import { tinyFilings, tinyRecipe, ttt } from "../helpers/tiny-recipe.js";

test("progress events say as data where the run is, and the run folder keeps them", async () => {
  const chain = tinyRecipe({ filings: tinyFilings([2015, 2016]), phases: [ttt(2015)], evaluate: { every: 1 } });
  const { events, steps } = await finishRun(chain);
  const progress = events.filter(({ type }) => type === "progress");
  const kept = lines(chain.out, "progress.jsonl");
  const phase = "2015-ttt";
  const set = { period: "2016", kind: "eval" };
  for (const position of [
    { activity: "preparing" },
    { activity: "evaluating", state: "the stateless model", set },
    { activity: "training", phase, state: phase, step: steps.length },
    { activity: "evaluating", phase, state: `${phase} at step 1`, step: 1, set },
    { activity: "evaluating", phase, state: phase, set, fastWeights: true },
    { activity: "evaluating", phase, state: phase, set, fastWeights: false },
  ])
    expect(kept).toContainEqual(expect.objectContaining(position));
  expect(progress).toEqual(expect.arrayContaining(kept.map((line) => omit(line, ["time"]))));
  const { ledger, progress: path } = new RunFolder(chain.out);
  expect(await ledger.owns(path)).toBe(true);

  const before = text(path);
  await finishRun(chain);
  expect(text(path)).toBe(before);
});

test("a phase's lines are bounded across resumes, and a torn line costs only itself", async () => {
  vi.useFakeTimers({ toFake: ["Date"] });
  onTestFinished(() => void vi.useRealTimers());
  const path = join(scratch(), "progress.jsonl");
  async function note(phase, count, msApart) {
    const log = await ProgressLog.open(path);
    for (const step of range(count)) {
      vi.setSystemTime(Date.now() + msApart);
      log.note({ type: "progress", activity: "training", phase, step, task: phase, done: step + 1, total: count });
    }
  }
  await note("quick", 500, 1);
  appendFileSync(path, '{"time":"20');
  await note("ten hours", 36_000, 1000);
  for (const _ of range(3)) await note("endless", 600, 1e10);
  const linesByPhase = countBy((await readLog(path, "task")).records, ({ phase }) => phase);
  expect(linesByPhase).toEqual({ quick: 2, "ten hours": expect.closeTo(470, -2), endless: 1000 });
  expect(text(path)).toContain('{"time":"20\n');
});
