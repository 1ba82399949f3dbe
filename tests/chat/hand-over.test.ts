// Stock transformers prompts a checkpoint, and stops it, as gainchain does.
import { existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { handOverFiles } from "../../src/core/chat/prompt-files.js";
import { ChatTokenizer } from "../../src/core/chat/tokenizer.js";
import { locateModel } from "../../src/hub/models.js";
import { exportModel, push, resultOf } from "../../src/index.js";
import { finish, quietJob } from "../helpers/engine.js";
import { json, scratch, text, write } from "../helpers/files.js";
import { finishRun, stageRecipe } from "../helpers/learning.js";
import { filesIn, mockHub } from "../helpers/mock-hub.js";
import { mockUploads } from "../helpers/mock-uploads.js";
import { FAMILIES, modelWith } from "../helpers/templates.js";
import { input, stock, user } from "./helpers.js";

const TOOL_USE = "additional_chat_templates/tool_use.jinja";
const files = ["train", "eval"].map((side) => [side, input("stop-token-not-handed-on", `${side}.jsonl`)]);
const chainOn = (model, more = {}) =>
  stageRecipe({
    model,
    stages: [{ name: "one", ...Object.fromEntries(files) }],
    phases: [{ stage: "one", method: "lora", rank: 2 }],
    ...more,
  });

/** Its end token is 0, and its template ends a turn with 2. */
function baseModel(generation) {
  const folder = modelWith({ ...FAMILIES.qwen3, config: { eos_token_id: 0, pad_token_id: 0 } });
  write(join(folder, "tokenizer_config.json"), {
    ...json(folder, "tokenizer_config.json"),
    eos_token: "<|endoftext|>",
  });
  write(join(folder, TOOL_USE), `Tools on {{ date_string }}: ${FAMILIES.chatml.template}`);
  if (generation) write(join(folder, "generation_config.json"), generation);
  else rmSync(join(folder, "generation_config.json"));
  return folder;
}

test("stop-token-not-handed-on, with templates and their settings, on both engines and in an export", async () => {
  const [base, bare] = [baseModel({ eos_token_id: 0, do_sample: true, top_k: 5 }), baseModel()];
  const [torch, tfjs, out] = [chainOn(base), chainOn(bare, { engine: { kind: "tfjs" } }), join(scratch(), "onnx")];
  await finishRun(torch);
  await finishRun(tfjs, { settings: { kind: "tfjs" } });
  for (const _ of ["written", "replaced"])
    await finish((options) => exportModel(base, { ...options, format: "onnx", out }));
  const folders = [...[torch, tfjs].map((chain) => join(chain.out, "phases/one-lora/model")), out];
  expect(folders.map((folder) => json(folder, "generation_config.json"))).toEqual([
    { eos_token_id: [0, 2], do_sample: true, top_k: 5 },
    { eos_token_id: [0, 2], pad_token_id: 0 },
    { eos_token_id: [0, 2], do_sample: true, top_k: 5 },
  ]);
  expect([json(base, "generation_config.json").eos_token_id, existsSync(join(bare, "generation_config.json"))]).toEqual(
    [0, false],
  );

  const tools = [{ type: "function", function: { name: "price" } }];
  const chats = [{}, { tools }, { enable_thinking: true }].map((more) => ({
    conversation: [user("Q")],
    add_generation_prompt: true,
    ...more,
  }));
  const tokenizer = await ChatTokenizer.open(base);
  const ours = await Promise.all(
    [{}, { tools }, { chat_template_kwargs: { enable_thinking: true } }].map((options) =>
      tokenizer.encodePrompt([user("Q")], options),
    ),
  );
  expect(
    await stock({
      renders: folders.map((folder) => ({ folder, chats })),
      stops: folders.slice(0, 2).map((folder) => ({ folder })),
    }),
  ).toEqual({
    renders: [ours, ours, ours],
    stops: [
      [0, 2],
      [0, 2],
    ],
  });
  for (const folder of folders) {
    expect(await handOverFiles(folder)).toEqual({});
    expect(await (await ChatTokenizer.open(folder)).encodePrompt([user("Q")])).toEqual(ours[0]);
  }
});

test("templates in tokenizer_config.json are all handed on, and so is the token that ends a call", async () => {
  const folder = modelWith(FAMILIES.llama3);
  const chat_template = [
    { name: "default", template: text(folder, "chat_template.jinja") },
    { name: "tool_use", template: FAMILIES.chatml.template },
  ];
  rmSync(join(folder, "chat_template.jinja"));
  write(join(folder, "tokenizer_config.json"), { ...json(folder, "tokenizer_config.json"), chat_template });
  const written = await handOverFiles(folder);
  expect(JSON.parse(written["generation_config.json"]).eos_token_id).toEqual([2, 0, 1025, 1026]);
  expect(written["chat_template.jinja"]).toMatch(/^.*set date_string = "26 Jul 2024".*\n\{\{ bos_token/);
  expect(written[TOOL_USE]).toBe(FAMILIES.chatml.template);
});

/** The template that llama.cpp's converter takes, by gguf/vocab.py. */
const templateInGguf = (read) => JSON.parse(read("tokenizer_config.json")).chat_template ?? read("chat_template.jinja");

function withTemplateInConfig(family) {
  const folder = modelWith(family);
  const config = { ...json(folder, "tokenizer_config.json"), chat_template: text(folder, "chat_template.jinja") };
  write(
    join(folder, "tokenizer_config.json"),
    JSON.stringify(config).replace("32768", "1000000000000000019884624838656"),
  );
  rmSync(join(folder, "chat_template.jinja"));
  return folder;
}

test("llama.cpp finds the recipe's template in a phase's checkpoint and in its export", async () => {
  const template = "{% for m in messages %}{{ m.role }}: {{ m.content }}{{ eos_token }}{% endfor %}";
  const asked = `${template}{% if add_generation_prompt %}assistant:{% endif %}`;
  const chain = chainOn(withTemplateInConfig(FAMILIES.chatml), { prompt: { template: asked } });
  await finishRun(chain);
  const out = join(scratch(), "merged");
  await finish((options) => exportModel(chain.out, { ...options, format: "merged", out }));
  for (const folder of [join(chain.out, "phases/one-lora/model"), out]) {
    expect(templateInGguf((file) => text(folder, file))).toContain(asked);
    expect(text(folder, "tokenizer_config.json")).toContain(": 1000000000000000019884624838656,");
  }
});

test("llama.cpp finds a template's defaults, and no stale template that an earlier release left", async () => {
  const thinking = await handOverFiles(withTemplateInConfig(FAMILIES.qwen3));
  expect(templateInGguf((file) => thinking[file])).toMatch(/^.*set enable_thinking = false/);

  const stale = withTemplateInConfig(FAMILIES.qwen3);
  write(join(stale, "chat_template.jinja"), FAMILIES.chatml.template);
  const uploads = await mockUploads("lab/chain");
  await resultOf(push(stale, "lab/chain"));
  expect(templateInGguf((file) => String(uploads.files[file]))).toBe(FAMILIES.chatml.template);
});

test("push hands on the same, from a checkpoint that lacks it", async () => {
  await mockUploads("lab/chain");
  const { files: pushed } = await resultOf(push(baseModel(), "lab/chain"));
  expect(pushed).toEqual(expect.arrayContaining(["generation_config.json", TOOL_USE]));
});

test("a model from the Hub comes with its named templates", async () => {
  await mockHub("org/tiny", { ...filesIn(modelWith()), [TOOL_USE]: FAMILIES.chatml.template });
  expect(text((await locateModel("org/tiny", quietJob())).folder, TOOL_USE)).toBe(FAMILIES.chatml.template);
});
