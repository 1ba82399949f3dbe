// predict, export and push.
import { cpSync, existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { parse } from "csv-parse/sync";
import { beforeAll, expect, test, vi } from "vitest";
import { findOptional } from "../../src/engines/in-process/common.js";
import { NATIVE } from "../../src/engines/tfjs/library.js";
import { exportModel, predict, push, resultOf } from "../../src/index.js";
import { gainchain } from "../helpers/command.js";
import { finish, follow } from "../helpers/engine.js";
import { flipLastByte, json, lines, scratch, write, writeLines } from "../helpers/files.js";
import { finishRun } from "../helpers/learning.js";
import { mockHub } from "../helpers/mock-hub.js";
import { mockUploads } from "../helpers/mock-uploads.js";
import { lora, tinyFilings, tinyRecipe, ttt } from "../helpers/tiny-recipe.js";

const chain = tinyRecipe({
  prompt: { system: "Be brief.", user: "{company}: {text}" },
  data: { maxChars: 40 },
  phases: [
    lora(2015, { epochs: 6 }),
    ttt(2016, { moduleLearningRate: 0.1 }),
    { period: 2016, method: "icl", memoryTokens: 100 },
  ],
  evaluate: { periods: [2017], walkForward: "heldOut" },
});
const inside = (...path) => join(chain.out, "phases", ...path);
const fresh = writeLines(
  join(scratch(), "new.jsonl"),
  tinyFilings([2017]).map(({ return: _, ...filing }) => filing),
);
beforeAll(() => finishRun(chain));

const forecastsOf = async (source, more = {}) => finish((options) => predict(source, [fresh], { ...options, ...more }));

function asEvaluated(phase) {
  const rows = lines(inside(phase, "predictions.jsonl")).filter(({ arm }) => arm === "stateful");
  return expect.arrayContaining(
    rows.map(({ id, output, pUp }) => expect.objectContaining({ id, output, pUp: expect.closeTo(pUp, 4) })),
  );
}

test("predict asks as the run did, with its prompt and memory, from a run or any of its phases", async () => {
  const { result } = await forecastsOf(chain.out);
  expect([result.length, result]).toEqual([16, asEvaluated("2016-icl")]);
  expect(result).not.toEqual(asEvaluated("2016-ttt"));
  for (const { label, probability, pUp } of result) expect(probability).toBeCloseTo(label === "up" ? pUp : 1 - pUp, 14);
  expect((await forecastsOf(inside("2016-ttt/model"))).result).toEqual(asEvaluated("2016-ttt"));
  expect((await forecastsOf(chain.out, { phase: "2015-lora" })).result).toEqual(asEvaluated("2015-lora"));
  await expect(forecastsOf(chain.out, { phase: "2020" })).rejects.toThrow(
    /no finished phase 2020. It has 2015-lora, 2016-ttt/,
  );

  const copy = join(scratch(), "copy");
  cpSync(inside("2016-ttt/model"), copy, { recursive: true });
  expect((await forecastsOf(copy)).warnings).toMatch(/doesn't say what prompt/);
  expect((await forecastsOf(copy, { recipe: chain.file })).result).toEqual(asEvaluated("2016-ttt"));
  cpSync(chain.out, `${copy}-run`, { recursive: true });
  flipLastByte(`${copy}-run/phases/2016-ttt/exact/changes/000002.safetensors`);
  await expect(forecastsOf(`${copy}-run`)).rejects.toThrow(/is damaged. Resuming/);
});

test("two filings with one id each get their own forecast", async () => {
  const [{ return: _, ...unlabelled }, other] = tinyFilings([2017]);
  const both = [unlabelled, { ...unlabelled, text: other.text, return: 0.05 }];
  const chances = async (filings) => {
    const file = writeLines(join(scratch(), "new.jsonl"), filings);
    return (await finish((options) => predict(chain.out, [file], options))).result.map(({ pUp }) => pUp);
  };
  const apart = [...(await chances(both.slice(0, 1))), ...(await chances(both.slice(1)))];
  expect(await chances(both)).toEqual(apart.map((pUp) => expect.closeTo(pUp, 4)));
});

test("an export of a TTT checkpoint predicts and scores the same, with no Python to be found", async () => {
  const out = join(scratch(), "export");
  const { result } = await finish((options) => exportModel(chain.out, { ...options, format: "onnx", out }));
  expect([result.check.difference < 1e-3, JSON.stringify(json(out, "gainchain.json")).includes(chain.folder)]).toEqual([
    true,
    false,
  ]);
  const env = { PATH: scratch(), GAINCHAIN_PYTHON: "", GAINCHAIN_CACHE: scratch() };
  const named = write(join(scratch(), "named.jsonl"), {
    company: "=1+1",
    filingDate: "2021-02-03",
    text: "Net sales rose.",
  });
  const document = write(join(scratch(), "undated.htm"), "<p>Net sales fell.</p>");
  const { stdout } = await gainchain(["predict", out, fresh, named, document, "--format", "csv"], { env });
  const rows = parse(stdout, { columns: true }).map((row) => ({ ...row, pUp: Number(row.pUp) }));
  expect([rows, rows.slice(16)]).toEqual([
    asEvaluated("2016-icl"),
    [expect.objectContaining({ company: "'=1+1" }), expect.objectContaining({ filingDate: "" })],
  ]);
  const scored = await gainchain(["score", out, "--text", document, "--engine", "onnx", "--json"], { env });
  expect(JSON.parse(scored.stdout).logprobs.length).toBeGreaterThan(3);
  const refused = await gainchain(["predict", out, fresh, "--engine", "torch"], { env });
  expect([refused.exitCode, refused.stderr]).toEqual([2, expect.stringMatching(/is an ONNX export/)]);
});

test("an export that differs from its source is not kept, and no other folder is replaced", async () => {
  const out = join(scratch(), "export");
  const withoutFastWeights = (engine) => ({ ...engine, score: (rows) => engine.score(rows, { fastWeights: false }) });
  const { error } = await follow((options) => exportModel(chain.out, { ...options, format: "onnx", out }), {
    wrap: withoutFastWeights,
  });
  expect([error.message, existsSync(out)]).toEqual([expect.stringMatching(/differs from its source/), false]);
  await expect(resultOf(exportModel(chain.out, { format: "onnx", out: inside("2016-ttt/model") }))).rejects.toThrow(
    /holds something other than an export/,
  );
});

test.skipIf(findOptional(NATIVE))("an engine that isn't installed gives the command that installs it", async () => {
  const { stderr, exitCode } = await gainchain(["predict", chain.out, fresh, "--engine", "tfjs"]);
  expect([exitCode, stderr]).toEqual([1, expect.stringContaining("npm install @tensorflow/tfjs-node-gpu")]);
});

test("push makes a private repository whose download predicts the same, with a card of its lineage and gain", async () => {
  const hub = await mockUploads("lab/chain");
  Object.assign(hub, { failures: 1, files: { "model-00001-of-00002.safetensors": "", "notes.md": "mine" } });
  expect(await resultOf(push(chain.out, "lab/chain", { withMemory: true }))).toMatchObject({ isPrivate: true });
  expect([hub.visibility, hub.commits, "model-00001-of-00002.safetensors" in hub.files, hub.files["notes.md"]]).toEqual(
    ["private", 1, false, "mine"],
  );
  expect(hub.files["model.safetensors"].equals(readFileSync(inside("2016-ttt/model/model.safetensors")))).toBe(true);
  const card = String(hub.files["README.md"]);
  expect(card).toMatch(
    /\| 2015-lora \| lora \|.*\| 2016-icl \| icl \|.*on unseen periods.*\| 2016-icl \| 2017 \| future \|.*Stock transformers.*leaves TTT fast weights off/s,
  );
  expect(card).not.toContain(chain.recipe.model);
  const uploaded = { ...hub.files };

  await resultOf(push(inside("2015-lora/model"), "lab/chain"));
  expect(String(hub.files["README.md"])).not.toContain("2016-ttt");
  hub.visibility = "public";
  await expect(resultOf(push(chain.out, "lab/chain"))).rejects.toThrow(/exists and is public. Nothing was uploaded/);
  vi.stubEnv("HF_TOKEN", "");
  await expect(resultOf(push(chain.out, "lab/chain", { public: true }))).rejects.toThrow(/needs a token/);
  expect(hub.commits).toBe(2);

  await mockHub("lab/chain", uploaded);
  expect((await forecastsOf("lab/chain")).result).toEqual(asEvaluated("2016-icl"));
});
