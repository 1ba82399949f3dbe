// Models that have no chat template, and templates that come from the recipe.
import { rmSync } from "node:fs";
import { join } from "node:path";
import { mapValues } from "es-toolkit";
import { expect, test } from "vitest";
import { ChatTokenizer, TextTokenizer } from "../../src/core/chat/tokenizer.js";
import { documentRows, promptTokens } from "../../src/core/rows.js";
import { exportModel, plan, resultOf } from "../../src/index.js";
import { completeHandOver } from "../../src/store/exports.js";
import { finish } from "../helpers/engine.js";
import { json, scratch, text, write } from "../helpers/files.js";
import { finishRun, problemsOf, recording, stageRecipe } from "../helpers/learning.js";
import { FAMILIES, modelWith, modelWithTwoSourcesOfBos } from "../helpers/templates.js";
import { tinyModel } from "../helpers/tiny-model.js";
import { assistant, sentencePiece, stock, system, trained, trainedOn, user } from "./helpers.js";

/** `files` maps a name to a function of its content, or to null to remove it. */
function base(files = {}, folder = tinyModel({ type: "llama" })) {
  for (const [name, edit] of Object.entries({ "chat_template.jinja": null, ...files })) {
    if (edit) write(join(folder, name), edit(json(folder, name)));
    else rmSync(join(folder, name));
  }
  return folder;
}

const asGpt2 = {
  "config.json": () => ({ model_type: "gpt2", eos_token_id: 0 }),
  "tokenizer_config.json": () => ({ model_max_length: 1024 }),
  "generation_config.json": () => ({ eos_token_id: 0 }),
};
const unnamed = { "tokenizer_config.json": () => ({ tokenizer_class: "PreTrainedTokenizerFast" }) };

/** As OPT's repositories are. */
function withOlderFiles() {
  const folder = tinyModel();
  const { vocab, merges } = json(folder, "tokenizer.json").model;
  write(join(folder, "vocab.json"), vocab);
  write(join(folder, "merges.txt"), `#version: 0.2\n${merges.map((pair) => [pair].flat().join(" ")).join("\n")}\n`);
  const names = { bos_token: "<|im_end|>", eos_token: "<|im_end|>", add_bos_token: true };
  return base(
    { "tokenizer.json": null, "config.json": () => ({ model_type: "opt" }), "tokenizer_config.json": () => names },
    folder,
  );
}

const BASES = {
  gpt2: () => base(asGpt2),
  bos: () => base({}, modelWithTwoSourcesOfBos()),
  pieces: () =>
    base({
      "tokenizer.json": sentencePiece,
      "tokenizer_config.json": (config) => ({ ...config, tokenizer_class: "LlamaTokenizer" }),
    }),
  opt: withOlderFiles,
  endInConfig: () => base(unnamed),
  endless: () => base({ ...unnamed, "generation_config.json": () => ({}) }),
  gemma: () => modelWith(FAMILIES.gemma),
  // As Phi-3's first template did.
  dropsSystem: () =>
    modelWith({
      template:
        "{% for m in messages %}{% if m.role != 'system' %}{{ m.role }}: {{ m.content }}<|im_end|>{% endif %}{% endfor %}" +
        "{% if add_generation_prompt %}assistant:{% endif %}",
    }),
};
const CHAT = [system("Be brief."), user("Which way?"), assistant("up")];
const PLAIN = "Be brief.\n\nQuestion: Which way?\n\nAnswer: up";

test.each([
  ["gpt2", `${PLAIN}<|endoftext|>`, " up<|endoftext|>"],
  ["bos", `<|endoftext|>${PLAIN}<|im_end|>`, " up<|im_end|>"],
  // This vocabulary's decoder strips the first space.
  ["pieces", `${PLAIN}<|im_end|>`, "up<|im_end|>"],
  ["opt", `<|im_end|>${PLAIN}<|im_end|>`, " up<|im_end|>"],
  ["endInConfig", `${PLAIN}<|im_end|>`, " up<|im_end|>"],
  ["endless", `${PLAIN}\n`, " up\n"],
  [
    "gemma",
    "<|endoftext|><start_of_turn>user\nBe brief.\n\nWhich way?<end_of_turn>\n<start_of_turn>model\nup<end_of_turn>",
    "up<end_of_turn>",
  ],
  ["dropsSystem", "user: Be brief.\n\nWhich way?<|im_end|>assistant: up<|im_end|>", " up<|im_end|>"],
])("a question to a %s model is asked as it is trained, and its last token stops", async (name, whole, targets) => {
  const tokenizer = await ChatTokenizer.open(BASES[name]());
  const { line, rows, ...found } = await trained({ messages: CHAT }, tokenizer);
  expect(found).toEqual({ texts: [whole], targets });
  const asked = await promptTokens(line, { tokenizer, memory: {} });
  expect([...asked, ...(await tokenizer.encodeAnswer("up")), ...tokenizer.endOfTurn]).toEqual([...rows[0].tokens]);
  expect(tokenizer.stopTokens).toContain(rows[0].tokens.at(-1));
});

test("once handed on, stock transformers gives the same ids, starts a text alike and has the stop tokens", async () => {
  const folders = Object.values(mapValues(BASES, (make) => make()));
  const chat = [CHAT[0], user("First?"), assistant("down"), CHAT[1]];
  const described = async (folder) => {
    const tokenizer = await ChatTokenizer.open(folder);
    return [await tokenizer.encodePrompt(chat), (await TextTokenizer.open(folder)).textStart, tokenizer.stopTokens];
  };
  const before = await Promise.all(folders.map(described));
  for (const folder of folders) await completeHandOver(folder);
  const templates = folders.map((folder) => text(folder, "chat_template.jinja"));
  for (const folder of folders) await completeHandOver(folder);
  expect(folders.map((folder) => text(folder, "chat_template.jinja"))).toEqual(templates);
  expect(await Promise.all(folders.map(described))).toEqual(before);

  const { prompts, starts } = await stock({
    prompts: folders.map((folder) => ({ folder, messages: chat })),
    starts: folders.map((folder) => ({ folder })),
  });
  for (const [place, [prompt, start, stops]] of before.entries()) {
    expect([prompts[place], starts[place]], Object.keys(BASES)[place]).toEqual([prompt, start]);
    expect([json(folders[place], "generation_config.json").eos_token_id].flat()).toEqual(expect.arrayContaining(stops));
  }
});

test("remembered turns are one document, and a reply ends where the model asks itself the next question", async () => {
  const tokenizer = await ChatTokenizer.open(BASES.gpt2());
  const memory = { examples: [{ id: "1", messages: [user("First?"), assistant("down")], tokens: 0 }] };
  expect(await trainedOn({ id: "row", messages: CHAT }, tokenizer, memory)).toMatchObject({
    texts: ["Be brief.\n\nQuestion: First?\n\nAnswer: down\n\nQuestion: Which way?\n\nAnswer: up<|endoftext|>"],
    targets: " up<|endoftext|>",
  });
  const reply = await tokenizer.encode(" 4\n\nor 5\n\nQuestion: Next?");
  expect(await tokenizer.decodeReply(reply)).toBe(" 4\n\nor 5");
  expect(await (await ChatTokenizer.open(tinyModel())).decodeReply(reply)).toMatch(/Next\?$/);
});

test("each row of a text begins with BOS, but not for a Llama that has its own template", async () => {
  const words = "Sales rose by twelve percent in the year.";
  const rowsOf = async (folder) =>
    (await documentRows(words, 4, await ChatTokenizer.open(folder))).map((row) => [...row]);
  const tokens = [...(await (await TextTokenizer.open(BASES.bos())).encode(words)), 2];
  const rows = await rowsOf(BASES.bos());
  expect(rows.map(([first]) => first)).toEqual(rows.map(() => 0));
  expect([rows[0].length, rows.flatMap((row) => row.slice(1))]).toEqual([4, tokens]);
  expect((await rowsOf(modelWithTwoSourcesOfBos()))[0]).toEqual(tokens.slice(0, 4));
});

test.for([
  [{}, true],
  [{ textBos: false }, false],
])("with data %j, a run's rows of text on such a Llama begin with BOS: %s", async ([data, hasBos]) => {
  const [model, calls] = [modelWithTwoSourcesOfBos(), []];
  const stages = [{ name: "one", train: [{ text: "Sales rose." }], eval: [{ text: "Costs fell." }] }];
  const chain = stageRecipe({ model, data, stages, phases: [{ stage: "one", method: "lora", rank: 1 }] });
  await finishRun(chain, { wrap: recording(calls, "forwardBackward", "score") });
  const firstTokens = calls.flatMap(({ args: [rows] }) => rows.map(({ tokens }) => tokens[0] === 0));
  expect(new Set(firstTokens)).toEqual(new Set([hasBos]));
  const [before, after] = await Promise.all(
    [model, join(chain.out, "phases/one-lora/model")].map((folder) => ChatTokenizer.open(folder)),
  );
  const chat = [system("Be brief."), user("Which way?")];
  expect([after.textStart.length > 0, after.renderPrompt(chat)]).toEqual([hasBos, before.renderPrompt(chat)]);
  expect((await TextTokenizer.open(model)).textStart).toEqual([0]);
});

const templateWith = (opening) =>
  "{% for m in messages %}{{ 'A: ' if m.role == 'assistant' else 'Q: ' }}{{ m.content }}\n{% endfor %}" +
  `{% if add_generation_prompt %}${opening}{% endif %}`;
const OWN = templateWith("A:");
const LORA = { stage: "one", method: "lora", rank: 2 };

test.each([
  [templateWith("A: "), /ends its prompt with .*A: ", whose last token changes/],
  ["{{ messages[0].content }}", /leaves out the assistant's message/],
  ["{{ 'Hello' }}", /leaves out the user's message/],
  ["{% for m in messages %}", /can't be used with prompt\.template/],
  ["Q: {question} A:", /prompt\.template can't be used.*isn't Jinja/],
  ["absent.jinja", /prompt\.template can't be used.*absent\.jinja/],
])("the template %s is refused", async (template, words) => {
  expect(await problemsOf(stageRecipe({ phases: [LORA], prompt: { template } }))).toMatch(words);
});

test("a template enters a phase's id by its text, whether written out or in a file", async () => {
  const model = tinyModel();
  const idWith = async (template) => {
    const { file } = stageRecipe({ model, phases: [LORA], prompt: { template }, files: { "own.jinja": OWN } });
    return (await resultOf(plan(file))).phases[0].training.id;
  };
  const [none, written, filed, other] = await Promise.all([undefined, OWN, "own.jinja", `!${OWN}`].map(idWith));
  expect([new Set([none, written, other]).size, filed]).toEqual([3, written]);
});

test("the recipe's template asks the stateless model and every state, and is in checkpoints and exports", async () => {
  const phases = [{ stage: "one", method: "icl" }, LORA];
  const chain = stageRecipe({ phases, prompt: { template: "own.jinja" }, files: { "own.jinja": OWN } });
  write(join(chain.recipe.model, "additional_chat_templates/tool_use.jinja"), FAMILIES.chatml.template);
  const calls = [];
  await finishRun(chain, { wrap: recording(calls, "sample") });
  const tokenizer = await TextTokenizer.open(chain.recipe.model);
  const asked = await Promise.all(
    calls.flatMap(({ args }) => args[0]).map(({ tokens }) => tokenizer.decode([...tokens])),
  );
  expect(asked).toContain("Q: Case one-held 0?\nA:");
  expect(asked.filter((prompt) => !/^(Q: .*\nA: \w+\n)*Q: .*\nA:$/.test(prompt))).toEqual([]);

  rmSync(join(chain.folder, "own.jinja"));
  const out = join(scratch(), "onnx");
  await finish((options) => exportModel(chain.out, { ...options, phase: "one-icl", format: "onnx", out }));
  const tools = [{ type: "function", function: { name: "price" } }];
  const chats = [{}, { tools }].map((more) => ({ conversation: [user("Q")], add_generation_prompt: true, ...more }));
  const folders = [join(chain.out, "phases/one-lora/model"), out];
  const ids = await tokenizer.encode("Q: Q\nA:");
  expect((await stock({ renders: folders.map((folder) => ({ folder, chats })) })).renders.flat()).toEqual([
    ids,
    ids,
    ids,
    ids,
  ]);
});
