// Environments that fail, and runs that are stopped within an episode.

import { rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { StoppedError } from "../../src/index.js";
import { ends, gainchain } from "../helpers/command.js";
import { beforeCall } from "../helpers/engine.js";
import { fingerprint, scratch, write } from "../helpers/files.js";
import { finishRun, followRun } from "../helpers/learning.js";
import { counting, environmentRecipe, episodesOf, logOf } from "./helpers.js";

const GRPO = { method: "grpo", samples: 3, batchSize: 2, rank: 2, learningRate: 0.02, saveEvery: 1 };
const FAULTS = {
  throws: ['throw new Error("Broken.");', /failed in turn 2 of "heldOut1": Broken/],
  "never answers": ["return new Promise(() => {});", /gave no answer for 1s/],
  "never yields": ["for (;;);", /gave no answer for 1s/],
  "gives no number": ["return { reward: NaN };", /reward can't be used/],
};

const faulty = (fault, isOnce) =>
  counting(
    `if (id === "heldOut1" && turn === 2 && existsSync(near("broken"))) { ${isOnce ? 'rmSync(near("broken"));' : ""} ${fault} }`,
  );

test.each(Object.keys(FAULTS))(
  "one that %s is tried again, then stops the run unscored, and is always closed",
  async (kind) => {
    const [fault, message] = FAULTS[kind];
    const chain = environmentRecipe(faulty(fault), [{ method: "icl" }], { stage: { episodes: { retries: 1 } } });
    // The kernel must have started before time-outs are short.
    await finishRun(chain, {}, { out: join(scratch(), "whole") });
    write(join(chain.folder, "broken"), "");
    vi.stubEnv("GAINCHAIN_TIMEOUT", "1");
    const { error } = await followRun(chain);
    vi.unstubAllEnvs();
    expect(error.message).toMatch(message);
    expect(error.message).toMatch(/tried 2 times/);
    const { opened, closed } = logOf(chain);
    expect(closed).toEqual(opened);
    rmSync(join(chain.folder, "broken"));
    await finishRun(chain);
    expect(episodesOf(chain, "one-icl", "stateless").map(({ turns }) => turns.length)).toEqual([2, 3, 2]);
  },
);

test.each([
  [FAULTS.throws[0], /Beginning that episode again \(1 of 2\)/],
  ["process.exit(3);", /Beginning that episode again, by itself/],
])("after one %s, the results are those of a sound environment", async (fault, warning) => {
  const chain = environmentRecipe(faulty(fault, true), [{ method: "icl" }]);
  const whole = { out: join(scratch(), "whole") };
  await finishRun(chain, {}, whole);
  write(join(chain.folder, "broken"), "");
  const { warnings } = await finishRun(chain);
  expect(warnings).toMatch(warning);
  expect(episodesOf(chain, "one-icl", "stateless")).toEqual(episodesOf(whole, "one-icl", "stateless"));
});

test("a run that is stopped within an episode has closed it, and resumes to the same bytes", async () => {
  const chain = environmentRecipe(counting(), [GRPO]);
  const whole = join(scratch(), "whole");
  await finishRun(chain, {}, { out: whole });
  let [stops, isDone] = [0, false];
  for (; !isDone; stops++) {
    const { error } = await followRun(chain, { wrap: beforeCall("sample", 5, (stop) => stop()) });
    expect(error === undefined || error instanceof StoppedError).toBe(true);
    expect(logOf(chain).closed).toEqual(logOf(chain).opened);
    isDone = !error;
  }
  expect(stops).toBeGreaterThan(2);
  expect(fingerprint(chain.out)).toEqual(fingerprint(whole));
});

test("after SIGKILL its episodes are closed, its server is gone, and it resumes to the same bytes", {
  tags: ["long"],
}, async () => {
  const serving = `if (id.startsWith("train") && existsSync(near("wait"))) {
    log(spawn(process.execPath, ["-e", "setInterval(() => {}, 1000)"]).pid);
    return new Promise(() => {});
  }`;
  const chain = environmentRecipe(`import { spawn } from "node:child_process";${counting(serving)}`, [GRPO]);
  const whole = join(scratch(), "whole");
  await finishRun(chain, {}, { out: whole });
  write(join(chain.folder, "wait"), "");
  const child = gainchain(["run", chain.file, "--out", chain.out]);
  await child.until(() => logOf(chain).others.length === 6);
  child.kill("SIGKILL");
  await child;
  for (const pid of logOf(chain).others) expect(await ends(pid)).toBe(true);
  expect(logOf(chain).closed).toEqual(logOf(chain).opened);
  rmSync(join(chain.folder, "wait"));
  await finishRun(chain);
  expect(fingerprint(chain.out)).toEqual(fingerprint(whole));
});

const beside = (name) => `near("${name}-" + id)`;
const once = (fault) => `if (existsSync(${beside("broken")})) { rmSync(${beside("broken")}); ${fault} }`;

test("episodes that each end the process once use only their own retries", async () => {
  const stage = { episodes: { retries: 1 } };
  const chain = environmentRecipe(counting(once("process.exit(3);")), [{ method: "icl" }], { stage });
  for (const id of ["heldOut0", "heldOut1", "heldOut2"]) write(join(chain.folder, `broken-${id}`), "");
  await finishRun(chain);
  expect(episodesOf(chain, "one-icl", "stateless").map(({ turns }) => turns.length)).toEqual([2, 3, 2]);
});

test("the episode that always ends the process is the one that is named", async () => {
  const module = counting(
    'if (id === "heldOut2") process.exit(3); else return new Promise(setImmediate).then(() => ({}));',
  );
  const stage = { episodes: { retries: 1, turns: 2 } };
  const { error } = await followRun(environmentRecipe(module, [{ method: "icl" }], { stage }));
  expect(error.message).toMatch(/of "heldOut2": its process ended with status 3/);
});

test("the time that one episode blocks the process for isn't held against another", async () => {
  const waiting = `if (id === "heldOut1" && existsSync(near("block"))) for (;;);
    return (async () => { for (const _ of "ab") await new Promise((go) => setTimeout(go, 20)); return { done: true }; })();`;
  const chain = environmentRecipe(counting(waiting), [{ method: "icl" }], { stage: { episodes: { retries: 0 } } });
  await finishRun(chain, {}, { out: join(scratch(), "whole") });
  write(join(chain.folder, "block"), "");
  vi.stubEnv("GAINCHAIN_TIMEOUT", "1");
  expect((await followRun(chain)).error.message).toMatch(/of "heldOut1": it gave no answer/);
});
