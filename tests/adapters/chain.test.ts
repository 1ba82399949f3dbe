// A chain that hands over an adapter, and every command that takes its checkpoints.
import { cpSync, existsSync, readdirSync, renameSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, test, vi } from "vitest";
import { evaluate, exportModel, fork, plan, predict, push, resultOf } from "../../src/index.js";
import { beforeCall, finish } from "../helpers/engine.js";
import { fingerprint, flipLastByte, json, lines, pathsIn, scratch, write, writeLines } from "../helpers/files.js";
import { finishRun, followRun, problemsOf } from "../helpers/learning.js";
import { filesIn, mockHub } from "../helpers/mock-hub.js";
import { mockUploads } from "../helpers/mock-uploads.js";
import { largestGap, readTensors } from "../helpers/safetensors.js";
import { QWEN3_8B } from "../helpers/shapes.js";
import { tinyModel, withConfig } from "../helpers/tiny-model.js";
import { lora, tinyFilings, tinyRecipe, ttt } from "../helpers/tiny-recipe.js";
import { peft, scored, tensorsOf } from "./helpers.js";

const asAdapter = (more) =>
  tinyRecipe({
    checkpoints: { handOver: "adapter" },
    evaluate: { periods: [2018], walkForward: "heldOut" },
    ...more,
  });
const chain = asAdapter({
  phases: [
    { period: 2015, method: "ridge", layers: [1] },
    lora(2015, { modules: ["q_proj", "down_proj"] }),
    ttt(2016, { moduleLearningRate: 0.1 }),
    { period: 2016, method: "icl", memoryTokens: 100 },
    lora(2017, { rank: 3, layers: [0, 1] }),
  ],
});
const base = chain.recipe.model;
const WEIGHTED = ["2015-ridge", "2015-lora", "2016-ttt", "2017-lora"];
const inside = (...path) => join(chain.out, "phases", ...path);
const stateful = (...path) => lines(...path, "predictions.jsonl").filter(({ arm }) => arm === "stateful");
const chances = (rows) => rows.map(({ id, pUp }) => expect.objectContaining({ id, pUp: expect.closeTo(pUp, 4) }));
const fresh = writeLines(join(scratch(), "new.jsonl"), tinyFilings([2018]));
const forecasts = async (source) => (await finish((options) => predict(source, [fresh], options))).result;
const exported = async (source, more) =>
  finish((options) => exportModel(source, { format: "merged", out: join(scratch(), "out"), ...options, ...more }));
function copyOfRun() {
  const out = join(scratch(), "run");
  cpSync(chain.out, out, { recursive: true });
  return { ...chain, out };
}
beforeAll(() => finishRun(chain));

test("a phase stores only what differs from the base, once, and no more than plan said", async () => {
  expect(Object.keys(tensorsOf(inside("2015-ridge/model")))).toEqual([
    "base_model.model.model.layers.1.mlp.down_proj.weight",
  ]);
  const whole = Object.keys(tensorsOf(inside("2016-ttt/model"))).filter((name) => !name.includes("lora_"));
  expect(
    whole
      .map((name) =>
        name
          .match(/(\d)\.mlp\.(\w+)/)
          .slice(1, 3)
          .join(" "),
      )
      .sort(),
  ).toEqual([...["0 down_proj", "0 ttt_conv", "0 ttt_proj", "1 down_proj", "2 down_proj", "2 ttt_conv", "2 ttt_proj"]]);
  const planned = json(chain.out, "run.json").plan;
  for (const name of WEIGHTED) {
    const [own, same] = ["model", "adapter"].map((part) => statSync(inside(name, part, "adapter_model.safetensors")));
    const stored = Object.values(tensorsOf(inside(name, "model"))).reduce(
      (all, { values }) => all + values.byteLength,
      0,
    );
    const { checkpointBytes } = planned.phases.find((phase) => phase.name === name).training.estimate;
    expect([own.ino, existsSync(inside(name, "model/model.safetensors"))]).toEqual([same.ino, false]);
    expect([stored <= checkpointBytes, stored > 0.85 * checkpointBytes]).toEqual([true, true]);
    expect(json(inside(name, "phase.json")).conversion.maxDrift).toBeLessThan(1e-5);
    expect(json(inside(name, "model/base_model.json"))).toEqual({
      source: base,
      revision: null,
      digest: planned.model.digest,
    });
  }
});

test("PEFT opens each phase's adapter, and transformers each merged export, and both give our scores", async () => {
  const ours = [];
  for (const phase of WEIGHTED) ours.push(await scored(chain.out, { phase, fastWeights: false }));
  const { tokens } = ours[0];
  const plain = (await exported(chain.out, { fastWeights: false })).result.folder;
  const theirs = await peft([
    ...WEIGHTED.map((phase) => ({ ask: "scores", base, adapter: inside(phase, "adapter"), tokens })),
    { ask: "scores", base: plain, tokens },
  ]);
  for (const [place, { logprobs }] of [...ours, ours[3]].entries())
    expect(largestGap(logprobs, theirs[place])).toBeLessThan(1e-4);
  for (const place of [1, 2, 3]) expect(largestGap(theirs[place], theirs[place - 1])).toBeGreaterThan(0.01);
  const names = (folder) => Object.keys(readTensors(join(folder, "model.safetensors"))).sort();
  expect([names(plain), json(plain, "config.json")]).toEqual([names(base), json(base, "config.json")]);
});

test("predict, evaluate and both exports give what the run measured", async () => {
  const expected = expect.arrayContaining(chances(stateful(inside("2017-lora"))));
  expect(await forecasts(chain.out)).toEqual(expected);
  expect(await forecasts((await exported(chain.out)).result.folder)).toEqual(expected);
  const { folder } = (await exported(chain.out, { format: "onnx" })).result;
  expect([await resultOf(predict(folder, [fresh])), readdirSync(join(folder, ".."))]).toEqual([expected, ["out"]]);
  const out = join(scratch(), "evaluated");
  await finish((options) => evaluate([inside("2016-ttt/adapter")], chain.file, { ...options, out }));
  expect(stateful(out, "phases/2016-ttt")).toEqual(chances(stateful(inside("2016-ttt"))));
  await expect(scored(chain.out, { engine: { kind: "tfjs" } })).rejects.toThrow(/is an adapter.*--format merged/);
});

test("a merged export never replaces its source, and a wrong one is not kept", async () => {
  const { folder } = (await exported(chain.out, { dtype: "bfloat16" })).result;
  expect(Object.values(readTensors(join(folder, "model.safetensors"))).every(({ dtype }) => dtype === "BF16")).toBe(
    true,
  );
  await expect(exported(folder, { out: folder })).rejects.toThrow(/holds the model that is to be exported/);
  const out = join(scratch(), "wrong");
  const wrap = (engine) => ({
    ...engine,
    exportCheckpoint: (own) => engine.exportCheckpoint({ ...own, fastWeights: false }),
  });
  const wrong = finish((options) => exportModel(chain.out, { ...options, format: "merged", out }), { wrap });
  await expect(wrong).rejects.toThrow(/differs from its source/);
  expect(existsSync(out)).toBe(false);
});

test("a run that is stopped, or damaged, or forked ends with the same bytes", async () => {
  const expected = fingerprint(chain.out);
  const stopped = { ...chain, out: join(scratch(), "run") };
  await finish((options) => fork(chain.out, { ...options, phase: "2016-icl", out: stopped.out }), {
    wrap: beforeCall("optimStep", 2, (stop) => stop()),
  }).catch(() => {});
  expect(readdirSync(join(stopped.out, "phases/2017-lora"))).toContain("states");
  await finishRun(stopped);
  const weights = (prints) => Object.entries(prints).filter(([file]) => /\/(model|adapter)\/|predictions/.test(file));
  expect(weights(fingerprint(stopped.out))).toEqual(weights(expected));

  const damaged = copyOfRun();
  flipLastByte(join(damaged.out, "phases/2016-ttt/adapter/adapter_model.safetensors"));
  rmSync(join(damaged.out, ".gainchain"), { recursive: true });
  expect((await finishRun(damaged)).trained).toEqual(["2016-ttt"]);
  expect(weights(fingerprint(damaged.out))).toEqual(weights(expected));
});

test("checkpoints.keep frees the adapters' bytes, and the last checkpoint needs no earlier one", async () => {
  const pruned = copyOfRun();
  await finishRun(pruned, {}, { set: ["checkpoints.keep=1"] });
  const left = pathsIn(pruned.out).filter((file) => file.endsWith(".safetensors"));
  expect(left.map((file) => file.split("/")[1])).toEqual(["2017-lora", "2017-lora"]);
  expect(await scored(pruned.out)).toEqual(await scored(chain.out));
});

test("a base that has moved or changed is told of, and found again through the recipe or GAINCHAIN_BASE", async () => {
  const own = asAdapter({ phases: [lora(2015)] });
  await finishRun(own);
  const [expected, moved] = [await scored(own.out), join(scratch(), "moved")];
  renameSync(own.recipe.model, moved);
  await expect(scored(own.out)).rejects.toThrow(/there is no folder .*base\. .*set GAINCHAIN_BASE/);
  tinyModel({ folder: own.recipe.model, seed: 2 });
  await expect(scored(own.out)).rejects.toThrow(/base holds other files than it was trained on/);
  vi.stubEnv("GAINCHAIN_BASE", moved);
  expect(await scored(own.out)).toEqual(expected);
  vi.stubEnv("GAINCHAIN_BASE", "");
  write(own.file, { ...own.recipe, model: moved, phases: [lora(2015), lora(2016)] });
  expect((await finishRun(own)).trained).toEqual(["2016-lora"]);
  expect(await scored(join(own.out, "phases/2015-lora/model"))).toEqual(expected);
});

test("a base on the Hub stays at its commit, and an upload replaces whole weights and names no local path", async () => {
  const hub = await mockHub("lab/base", filesIn(base));
  const own = asAdapter({ model: "lab/base", phases: [lora(2015)] });
  await finishRun(own);
  const [pinned, expected] = [hub.main, await scored(own.out)];
  const copy = join(scratch(), "copy");
  cpSync(join(own.out, "phases/2015-lora/adapter"), copy, { recursive: true });
  expect(json(copy, "adapter_config.json")).toMatchObject({ base_model_name_or_path: "lab/base", revision: pinned });
  hub.main = "b".repeat(40);
  hub.commits[hub.main] = filesIn(tinyModel({ seed: 2 }));
  expect(await scored(copy)).toEqual(expected);

  const uploads = await mockUploads("lab/chain");
  uploads.files = { "model.safetensors": "" };
  expect((await finish((options) => push(chain.out, "lab/chain", { ...options, withMemory: true }))).warnings).toMatch(
    /isn't uploaded/,
  );
  const { files } = uploads;
  expect(["model.safetensors" in files, Object.values(files).some((file) => file.includes(base))]).toEqual([
    false,
    false,
  ]);
  expect(String(files["README.md"])).toMatch(/library_name: peft.*a PEFT adapter for base/s);
  await mockHub("lab/chain", files);
  await expect(forecasts("lab/chain")).rejects.toThrow(/GAINCHAIN_BASE/);
  vi.stubEnv("GAINCHAIN_BASE", base);
  expect(await forecasts("lab/chain")).toEqual(expect.arrayContaining(chances(stateful(inside("2017-lora")))));
});

test("a cartridge is handed on beside the adapter, into exports and into a chain that starts from it", async () => {
  const own = asAdapter({
    phases: [{ period: 2015, method: "cartridge", positions: 4, objective: "next-token", steps: 1 }, lora(2016)],
  });
  await finishRun(own);
  const last = join(own.out, "phases/2016-lora/model");
  const merged = (await exported(last)).result.folder;
  const next = asAdapter({ model: last, phases: [lora(2017)] });
  await finishRun(next);
  const cartridges = [
    join(own.out, "phases/2015-cartridge/model"),
    last,
    merged,
    join(next.out, "phases/2017-lora/model"),
  ];
  const [first, ...later] = cartridges.map((folder) => readTensors(join(folder, "state/cartridge.safetensors")));
  expect(later).toEqual([first, first, first]);
});

test("a reset control starts from the base, and a refused phase leaves the adapter as it was", {
  tags: ["long"],
}, async () => {
  const gate = { gate: { margin: 0 }, learningRate: 30 };
  const own = asAdapter({
    filings: tinyFilings(undefined, 32),
    data: { validation: 0.3 },
    phases: [
      lora(2015, { modules: ["q_proj"] }),
      lora(2016, gate),
      lora(2017, {
        modules: ["v_proj", "q_proj"],
        layers: [0],
        kl: { weight: 1, towards: "incoming", anchors: 2, maxNewTokens: 2 },
        choose: { blend: [0.5, 1] },
      }),
    ],
    evaluate: { periods: [2018], controls: ["reset"] },
  });
  const { warnings, error } = await followRun(own);
  expect([error, warnings]).toEqual([undefined, expect.stringMatching(/2016-lora was refused/)]);
  const last = join(own.out, "phases/2017-lora");
  const targets = (...path) => json(last, ...path, "adapter_config.json").target_modules.length;
  expect([targets("adapter"), targets("reset/adapter")]).toEqual([5, 2]);
  expect(lines(last, "steps.jsonl")[0].kl).toBeCloseTo(0, 5);
});

test("plan refuses a rank that shrinks and an engine that can't, and gives Qwen3-8B under 1 GB a phase", async () => {
  const shrinking = [lora(2015, { rank: 4, layers: [0] }), lora(2016, { layers: [1] }), lora(2017)];
  const problems = await problemsOf(asAdapter({ phases: shrinking }));
  expect(problems).toMatch(/phases\[2\]\.rank has 2, but it continues the adapter of 2015-lora.*make it 4 or more/);
  expect(problems).not.toContain("phases[1]");
  expect(await problemsOf(tinyRecipe({ phases: shrinking }))).toBe("none");
  expect(await problemsOf(chain, ["engine.kind=tfjs"])).toMatch(/handOver is adapter, which the tfjs engine can't do/);
  const onTfjs = tinyRecipe({ baseline: inside("2015-lora/model"), engine: { kind: "tfjs" } });
  expect(await problemsOf(onTfjs)).toMatch(
    /baseline can't be used. .* is an adapter, which the tfjs engine can't read/,
  );

  const large = asAdapter({ model: withConfig(base, QWEN3_8B), phases: [{ periods: [2015, 2016], method: "lora" }] });
  const { phases } = await resultOf(plan(large.file));
  const values = 36 * 32 * (2 * (4096 + 4096) + 2 * (4096 + 1024) + 3 * (4096 + 12288));
  expect(phases.map(({ training }) => training.estimate.checkpointBytes)).toEqual([4 * values, 4 * values]);
});
