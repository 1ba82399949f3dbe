// One small chain, followed from its start: the interim report, the live page and `status --follow`.
import { appendFileSync, chmodSync, cpSync } from "node:fs";
import { get } from "node:http";
import { delimiter, join } from "node:path";
import { range } from "es-toolkit";
import { beforeAll, expect, onTestFinished, test, vi } from "vitest";
import { gpuUse } from "../../src/engines/hardware/gpus.js";
import { followStatus, liveReport, run, status } from "../../src/index.js";
import { curvesOf } from "../../src/report/progress/curves.js";
import { GrowingLog } from "../../src/store/logs.js";
import { WatchMark } from "../../src/store/run/watch-mark.js";
import { withLock } from "../../src/support/files/lock.js";
import { gainchain } from "../helpers/command.js";
import { beforeCall, finish, follow, quietJob } from "../helpers/engine.js";
import { json, lines, scratch, text, write, writeLines } from "../helpers/files.js";
import { lora, tinyFilings, tinyRecipe, ttt } from "../helpers/tiny-recipe.js";
import { hasBrowser, openBrowser } from "./browser.js";

const MARKUP = '</div><img src="missing.png" onerror="document.title=1">';

const chain = tinyRecipe({
  filings: tinyFilings([2015, 2016, 2017]).map((filing) => ({ ...filing, text: `${MARKUP} ${filing.text}` })),
  data: { maxTokens: 160 },
  phases: [lora(2015, { epochs: 2 }), ttt(2016)],
});
/** The folder as it was when the chain was stopped in its first phase. */
const stopped = join(scratch(), "stopped");
const seen = {};

function copyOf(folder) {
  const copy = join(scratch(), "copy");
  cpSync(folder, copy, { recursive: true });
  return copy;
}

async function served(folder) {
  const events = liveReport(folder);
  onTestFinished(() => events.return());
  return (await events.next()).value.url;
}

const updateAt = async (url) => (await fetch(`${url}update`)).json();

beforeAll(async () => {
  function onEvent({ message }) {
    seen.url ??= message?.match(/live page is at (\S+)/)?.[1];
  }
  const wrap = beforeCall("optimStep", 3, async (stop) => {
    Object.assign(seen, { page: text(chain.out, "report.html"), status: await status(chain.out) });
    seen.update = await updateAt(seen.url);
    stop();
  });
  await follow((options) => run(chain.file, { out: chain.out, live: true, ...options }), { wrap, onEvent });
  cpSync(chain.out, stopped, { recursive: true });
  await finish((options) => run(chain.file, { out: chain.out, ...options }));
});

test("before any phase has finished there is a report, and a live page with losses, scores and answers", async () => {
  expect(seen.page).toContain("No phase has results yet");
  expect(seen.update.title).toBe("Running: training 2015-lora, phase 1 of 2 · tiny");
  for (const shown of ["Training loss of 2015-lora", "Stateless scores", "Right answer", "&lt;img"])
    expect(seen.update.now).toContain(shown);
  expect(seen.update.now).not.toContain("<img");
  await expect(fetch(seen.url)).rejects.toThrow();
  expect(text(chain.out, "report.html")).toContain("2 of 2 phases evaluated");
});

test("the stateless scores and sample answers are those that the results later have", () => {
  const [score] = json(stopped, "stateless.json").statelessScores;
  const rows = lines(chain.out, "phases/2015-lora/predictions.jsonl").filter(
    ({ arm, evalSet }) => arm === "stateless" && evalSet === score.evalSet,
  );
  expect([score.rows, score.samples.length]).toEqual([rows.length, 4]);
  expect(score.reward).toBeCloseTo(rows.reduce((total, { reward }) => total + reward, 0) / rows.length);
  for (const { question, ...sample } of score.samples) {
    expect(rows.find(({ id }) => id === sample.id)).toMatchObject(sample);
    expect(question).toContain(`Report ${sample.id.replace("-", "/")}.`);
  }
});

test("the time left is unknown until every method has been timed, and then counts evaluation too", async () => {
  expect(seen.status.timeLeft.unknownUntil).toBe("2016-ttt has taken a step");
  const folder = copyOf(stopped);
  writeLines(join(folder, "phases/2016-ttt/steps.jsonl"), [{ step: 1, loss: 1, tokens: 1, seconds: 100 }]);
  const { timeLeft, phases } = await status(folder);
  expect(timeLeft.unknownUntil).toBeNull();
  expect(phases[1].secondsLeft).toBeCloseTo(100 * (phases[1].steps - 1));
  expect(timeLeft.seconds).toBeGreaterThan(phases[0].secondsLeft + phases[1].secondsLeft);
  expect((await status(chain.out)).timeLeft).toBeUndefined();
});

test("the page says that a run has stopped, crashed, failed, finished or waits for data", async () => {
  const titleOf = async (folder) => (await updateAt(await served(folder))).title.split(" · ")[0];
  const where = "while training 2015-lora, phase 1 of 2";
  const folder = copyOf(stopped);
  expect(await titleOf(folder)).toBe(`Stopped ${where}`);
  write(join(folder, "activity.json"), { host: "gone", pid: 1 });
  expect(await titleOf(folder)).toBe(`Crashed or killed ${where}`);
  write(join(folder, "activity.json"), { host: "gone", pid: 1, failure: "No disk" });
  expect(await titleOf(folder)).toBe(`Failed ${where}`);

  const mark = new WatchMark();
  mark.note(chain.out);
  expect(await titleOf(chain.out)).toBe("Waiting for data");
  mark.note(chain.out, "A bad file");
  expect(await status(chain.out)).toMatchObject({ state: "failed", watched: true, failure: "A bad file" });
  mark.release();
  expect(await titleOf(chain.out)).toBe("Finished");
});

test("the server gives only the page, to its own origin, and with a key set asks for it", async () => {
  const url = await served(chain.out);
  const statusOf = (path, headers = {}, base = url) =>
    new Promise((resolve) => get(base + path, { headers }, (response) => resolve(response.resume().statusCode)));
  for (const path of ["run.json", "report.html", "jsonl/2015/eval.jsonl", "..%2frecipe.json"])
    expect(await statusOf(path)).toBe(404);
  for (const headers of [{ host: "other.test" }, { origin: "http://other.test" }, { "sec-fetch-site": "cross-site" }])
    expect(await statusOf("update", headers)).toBe(403);
  const { report, reportVersion } = await updateAt(url);
  expect(report).toContain("2 of 2 phases evaluated");
  expect(await (await fetch(`${url}update?report=${reportVersion}`)).json()).not.toHaveProperty("report");

  vi.stubEnv("GAINCHAIN_API_KEY", "secret");
  onTestFinished(() => vi.unstubAllEnvs());
  const keyed = await served(chain.out);
  const signedIn = (key) => ({ authorization: `Basic ${btoa(`gainchain:${key}`)}` });
  for (const [headers, expected] of [
    [{}, 401],
    [signedIn("wrong"), 401],
    [signedIn("secret"), 200],
  ])
    expect(await statusOf("update", headers, keyed)).toBe(expected);
  await expect(liveReport(chain.out, { port: 70_000 }).next()).rejects.toThrow(/from 0 to 65535/);
  await expect(liveReport(scratch()).next()).rejects.toThrow(/isn't a run folder/);
});

test("status --follow prints plain lines to a pipe, and ends with the run", async () => {
  const folder = copyOf(stopped);
  const { child, printed } = await withLock(
    join(folder, "run.lock"),
    quietJob(),
    () => {},
    async () => {
      const child = gainchain(["status", folder, "--follow"]);
      return { child, printed: await new Promise((resolve) => child.stdout.once("data", resolve)) };
    },
  );
  expect(String(printed)).toMatch(/^tiny: running \| Time left: unknown until 2016-ttt .*\n$/);
  const { stdout, exitCode } = await child;
  expect([stdout.split("\n")[1], exitCode, stdout.includes("\x1b")]).toEqual(["tiny: stopped", 0, false]);
  const states = [];
  for await (const { state } of followStatus(chain.out)) states.push(state);
  expect(states).toEqual(["done"]);
});

test.runIf(hasBrowser)("in a browser, it refreshes in place and keeps text as text", async () => {
  const folder = copyOf(stopped);
  const page = await (await openBrowser()).newPage({ viewport: { width: 375, height: 400 } });
  const complaints = [];
  page.on("console", (message) => complaints.push(message.text()));
  await page.goto(await served(folder));
  await page.getByText("Losses").click();
  await page.getByText("The stateless model on 2016").click();
  const question = page.locator("#stateless-answers-1 .said").last();
  await question.scrollIntoViewIfNeeded();
  const { y } = await question.boundingBox();

  cpSync(chain.out, folder, { recursive: true });
  await page.locator("#report h1").waitFor();
  await page.locator("#now h1", { hasText: "Finished" }).waitFor();
  expect(Math.abs((await question.boundingBox()).y - y)).toBeLessThan(2);
  expect(await page.locator("#now-losses").getAttribute("open")).toBeNull();
  expect(await page.locator("#chain-answers").textContent()).toContain(MARKUP);
  expect([await page.locator("img").count(), complaints]).toEqual([0, []]);
  expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBeLessThanOrEqual(375);
});

test("a log is followed through torn lines and its replacement, and old lines aren't parsed again", async () => {
  const path = join(scratch(), "steps.jsonl");
  const log = new GrowingLog(path, "step");
  expect(await log.read()).toEqual([]);
  write(path, '{"step":1}\n{"step":2}\n{"st');
  const [first] = await log.read();
  appendFileSync(path, 'ep":3}\n');
  expect(await log.read()).toEqual([{ step: 1 }, { step: 2 }, { step: 3 }]);
  expect((await log.read())[0]).toBe(first);
  const again = range(5).map((step) => ({ step, loss: 1 }));
  writeLines(path, again);
  expect(await log.read()).toEqual(again);
});

test("100,000 steps are drawn as 300 means", () => {
  const [{ rows }] = curvesOf([{ name: "long", steps: range(100_000).map((step) => ({ step, loss: step })) }]);
  expect([rows.length, rows[0], rows.at(-1).step]).toEqual([300, { step: 334, loss: 166.5 }, 100_000]);
});

test("the use of the visible GPUs is read from nvidia-smi", async () => {
  const folder = scratch();
  const answer = "0, GPU-a, 5, 1, 2, H100\\n1, GPU-b, 50, 1024, 4096, H100\\n2, GPU-c, [N/A], [N/A], [N/A], GB10\\n";
  chmodSync(write(join(folder, "nvidia-smi"), `#!/bin/sh\nprintf '${answer}'\n`), 0o755);
  vi.stubEnv("PATH", folder + delimiter + process.env.PATH);
  vi.stubEnv("CUDA_VISIBLE_DEVICES", "1,2");
  onTestFinished(() => vi.unstubAllEnvs());
  expect(await gpuUse(quietJob().signal)).toEqual([
    { name: "GPU 1, H100", busy: 0.5, usedBytes: 2 ** 30, totalBytes: 2 ** 32 },
    { name: "GPU 2, GB10", busy: null, usedBytes: null, totalBytes: null },
  ]);
});
