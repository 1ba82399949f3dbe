import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { Display } from "../../src/cli/display.js";
import { gainchain } from "../helpers/command.js";
import { json, scratch, vectors, write } from "../helpers/files.js";
import { largestGap } from "../helpers/safetensors.js";
import { tinyModel } from "../helpers/tiny-model.js";
import { tinyRecipe } from "../helpers/tiny-recipe.js";

test("init writes a recipe that plans and prepares in an empty folder, and overwrites nothing", async () => {
  const cwd = scratch();
  expect((await gainchain(["init"], { cwd })).exitCode).toBe(0);
  const model = ["--set", `model=${tinyModel()}`, "--set", "phases.0.layers=[0]", "--set", "phases.2.layers=[0]"];
  const planned = await gainchain(["plan", "recipe.yaml", ...model], { cwd });
  expect(planned).toMatchObject({
    exitCode: 0,
    // Nothing but progress, which is shown when a task takes over a second.
    stderr: expect.stringMatching(/^([\w ]+: (100% of )?[\d,]+ filings.*\n?)*$/),
    stdout: expect.stringMatching(/2022-ttt +2022\/corpus.jsonl +\d+/),
  });
  await gainchain(["prepare", "recipe.yaml", ...model], { cwd });
  expect(existsSync(join(cwd, "jsonl/recipe/2021/train.jsonl"))).toBe(true);
  expect(await gainchain(["init"], { cwd })).toMatchObject({
    exitCode: 2,
    stderr: expect.stringContaining("already exists"),
  });
});

test.each([
  [["run", "absent.yaml"], /absent.yaml: there is no such file/],
  [["resume"], /missing required argument/],
  [["frobnicate"], /unknown command/],
  [["resume", "."], /isn't a run folder/],
  [["score", "model", "--text", "a", "--engine", "abacus"], /Allowed choices/],
  [["plan", tinyRecipe({ sede: 1 }).file], /Did you mean seed\?/],
])("%j exits 2 and says why on standard error", async (args, message) => {
  expect(await gainchain(args, { cwd: scratch() })).toMatchObject({
    exitCode: 2,
    stdout: "",
    stderr: expect.stringMatching(message),
  });
});

test("score --json prints the reference's tokens and log-probabilities, and nothing else", async () => {
  const expected = json(vectors, "llama-ttt.expected.json");
  const file = write(join(scratch(), "a.txt"), `\ufeff${expected.text}`);
  const { stdout } = await gainchain(["score", join(vectors, "llama-ttt"), "--text", file, "--json"]);
  const { tokens, logprobs } = JSON.parse(stdout);
  expect(tokens).toEqual(expected.tokens);
  expect(largestGap(logprobs, expected.logprobs)).toBeLessThan(1e-4);
});

test("doctor says what is wrong with an interpreter, and installs nothing when there is none yet", async () => {
  const broken = await gainchain(["doctor"], { env: { GAINCHAIN_PYTHON: join(scratch(), "python") } });
  expect([broken.exitCode, broken.stdout]).toEqual([
    1,
    expect.stringMatching(/problem: Can't start .*GAINCHAIN_PYTHON/),
  ]);
  const cache = join(scratch(), "cache");
  const fresh = await gainchain(["doctor", "--json"], { env: { GAINCHAIN_PYTHON: "", GAINCHAIN_CACHE: cache } });
  expect(JSON.parse(fresh.stdout)).toMatchObject({ python: { managed: true, installed: false }, problems: [] });
  expect(existsSync(cache)).toBe(false);
});

test("without a terminal, progress is plain lines with the rate and time left", () => {
  let written = "";
  const display = new Display({ isTTY: false, write: (text) => (written += text) });
  display.show({
    type: "progress",
    task: "Training",
    unit: "tokens",
    done: 500,
    total: 2000,
    perSecond: 20,
    secondsLeft: 75,
  });
  display.show({ type: "warning", message: "Careful." });
  expect(written).toBe("Training: 25% of 2,000 tokens, 20 tokens/s, 1m 15s left\nwarning: Careful.\n");
});
