// An adapter that leaves gainchain gives our scores in llama.cpp and vLLM, or is said to need merging.
import { statSync } from "node:fs";
import { join } from "node:path";
import { sum } from "es-toolkit";
import { beforeAll, expect, test } from "vitest";
import { exportModel, push } from "../../src/index.js";
import { finish } from "../helpers/engine.js";
import { json, scratch, write } from "../helpers/files.js";
import { finishRun } from "../helpers/learning.js";
import { mockUploads } from "../helpers/mock-uploads.js";
import { largestGap, norm, writeTensors } from "../helpers/safetensors.js";
import { tinyModel } from "../helpers/tiny-model.js";
import { lora, tinyFilings, tinyRecipe } from "../helpers/tiny-recipe.js";
import { unpack } from "../release/archive.js";
import { peft, scored, tensorsOf } from "./helpers.js";

const base = tinyModel();
const chainOf = (phases, more = {}) =>
  tinyRecipe({ model: base, phases, filings: tinyFilings([2015, 2016, 2017], 6), ...more });
const AS_ADAPTER = { checkpoints: { handOver: "adapter" } };
const twoRanks = [lora(2015, { alpha: 7 }), lora(2016, { rank: 5, layers: [1, 2] })];
const continued = chainOf(twoRanks, AS_ADAPTER);
const merged = chainOf(twoRanks);
const exported = (source, more = {}) =>
  finish((options) => exportModel(source, { format: "adapter", out: join(scratch(), "out"), ...options, ...more }));

async function pushed(source) {
  const uploads = await mockUploads("lab/chain");
  const { warnings } = await finish((options) => push(source, "lab/chain", options));
  const folder = scratch();
  for (const [file, content] of Object.entries(uploads.files)) write(join(folder, file), content);
  return { folder, warnings, card: String(uploads.files["README.md"]) };
}

/**
 * A copy with only what every tool reads. llama.cpp scales each module by lora_alpha over its tensors' rank, and older
 * versions of vLLM by lora_alpha / r. vLLM refuses any tensor but LoRA's two.
 */
function asOthersRead(folder) {
  const { r, lora_alpha, target_modules } = json(folder, "adapter_config.json");
  const tensors = tensorsOf(folder);
  for (const [name, { shape }] of Object.entries(tensors)) {
    expect(name).toMatch(/^base_model\.model\..*\.lora_[AB]\.weight$/);
    expect(shape[name.includes("lora_A") ? 0 : 1]).toBe(r);
  }
  const copy = scratch();
  write(join(copy, "adapter_config.json"), {
    peft_type: "LORA",
    task_type: "CAUSAL_LM",
    r,
    lora_alpha,
    target_modules,
  });
  writeTensors(join(copy, "adapter_model.safetensors"), tensors);
  return copy;
}

beforeAll(async () => {
  for (const chain of [continued, merged]) await finishRun(chain);
});

test("adapters of several ranks and scales give our scores under one rank and one alpha", async () => {
  const { tokens } = await scored(base);
  const users = join(scratch(), "users");
  const config = { r: 2, use_rslora: true, rank_pattern: { v_proj: 3 }, alpha_pattern: { "3\\..*q_proj": 20 } };
  await peft([{ ask: "save", base, tokens, folder: users, config }]);
  const extended = chainOf([lora(2015, { rank: 3, modules: ["q_proj", "up_proj"] })], { model: users });
  await finishRun(extended);

  const cases = [
    [continued.out, join(continued.out, "phases/2016-lora/adapter")],
    [extended.out, join(extended.out, "phases/2015-lora/adapter")],
  ];
  for (const source of [continued.out, users]) cases.push([source, (await pushed(source)).folder]);
  for (const source of [continued.out, merged.out, users, extended.out])
    cases.push([source, (await exported(source)).result.folder]);
  const theirs = await peft(
    cases.map(([, folder]) => ({ ask: "scores", base, adapter: asOthersRead(folder), tokens })),
  );
  for (const [place, [source]] of cases.entries())
    expect(largestGap((await scored(source)).logprobs, theirs[place]), `case ${place}`).toBeLessThan(1e-4);
});

test("plan counts the padded copy, whose added rows a later phase can train", () => {
  const phase = join(continued.out, "phases/2016-lora");
  const [own, padded] = ["model", "adapter"].map((part) => join(phase, part, "adapter_model.safetensors"));
  expect(statSync(own).size).toBeLessThan(statSync(padded).size);
  const tensors = ["model", "adapter"].flatMap((part) => Object.values(tensorsOf(join(phase, part))));
  const { estimate } = json(continued.out, "run.json").plan.phases[1].training;
  expect(sum(tensors.map(({ values }) => values.byteLength))).toBeLessThanOrEqual(estimate.checkpointBytes);
  const down = tensorsOf(join(phase, "adapter"))["base_model.model.model.layers.0.self_attn.q_proj.lora_A.weight"];
  expect(norm(down.values.slice(-32))).toBeGreaterThan(0);
});

test("whole tensors need a merged export, and export, push and the model card say so", async () => {
  const phases = [{ period: 2015, method: "ridge", layers: [1] }, lora(2016)];
  const chains = [chainOf(phases, AS_ADAPTER), chainOf(phases)];
  for (const chain of chains) await finishRun(chain);
  const ofRelease = join(await unpack("stored-forms.tar.br"), "adapters");
  for (const source of [...chains.map(({ out }) => out), ofRelease])
    await expect(exported(source)).rejects.toThrow(/down_proj.* must be merged.*--format merged/);
  await expect(exported(base)).rejects.toThrow(/whole checkpoint.*--format merged/);
  for (const source of [chains[0].out, ofRelease]) {
    const { warnings, card } = await pushed(source);
    for (const said of [warnings, card]) expect(said).toMatch(/must be merged.*llama\.cpp/);
  }
  const plain = await pushed(continued.out);
  expect(plain.warnings + plain.card).not.toContain("must be merged");
});

test("an adapter on another chain's exact state is exported together with it, but can't be pushed as a plain one", async () => {
  const chain = chainOf([lora(2015)], { ...AS_ADAPTER, model: join(merged.out, "phases/2016-lora/exact") });
  await finishRun(chain);
  const { folder } = (await exported(chain.out)).result;
  const { tokens, logprobs } = await scored(chain.out);
  const [theirs] = await peft([{ ask: "scores", base, adapter: asOthersRead(folder), tokens }]);
  expect(largestGap(logprobs, theirs)).toBeLessThan(1e-4);
  expect((await pushed(chain.out)).card).toContain("must be merged");
});

test("a LoRA phase that the release stored is exported", async () => {
  const run = join(await unpack("stored-forms.tar.br"), "adapters");
  const { folder } = (await exported(run, { phase: "2015-lora" })).result;
  const expected = await scored(run, { phase: "2015-lora" });
  expect(largestGap((await scored(folder)).logprobs, expected.logprobs)).toBeLessThan(1e-5);
});

test("export names the template that a tool must be given, since it would take the base's", async () => {
  const template = "{% for m in messages %}{{ m.content }}{{ eos_token }}{% endfor %}";
  const chain = chainOf([lora(2015)], { prompt: { system: "", user: "{text}", template } });
  await finishRun(chain);
  expect((await exported(chain.out)).warnings).toMatch(/out\/chat_template\.jinja/);
  expect((await exported(merged.out)).warnings).not.toMatch(/chat_template/);
});
