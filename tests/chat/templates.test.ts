// What a chat is trained as, beside transformers' render of it.
import { join } from "node:path";
import { mapValues, range } from "es-toolkit";
import { expect, test, vi } from "vitest";
import { ChatTokenizer } from "../../src/core/chat/tokenizer.js";
import { promptTokens } from "../../src/core/rows.js";
import { write } from "../helpers/files.js";
import { FAMILIES, modelWith } from "../helpers/templates.js";
import { assistant, call, result, stock, system, trained, trainedOn, user } from "./helpers.js";

const folders = mapValues(FAMILIES, (family) => modelWith(family));
const open = (family) => ChatTokenizer.open(folders[family]);

const tools = [{ type: "function", function: { name: "price", description: "Costs ≥ 0" } }];
const calling = (more = {}) => assistant("", { tool_calls: [call("price", { of: "T", days: [1, 2.5] })], ...more });
const rounds = (count) => range(count).flatMap((round) => [user(`Round ${round}?`), assistant(`Reply ${round}.`)]);
const THOUGHT = "<think>\nLet me see.\n</think>\n\n";

const CHATS = {
  plain: { messages: [user("A 😀?"), assistant("It is é.")] },
  padded: { messages: [user(" Q "), assistant("\n\n  42 \n")] },
  system: { messages: [system("Be brief."), ...rounds(2)] },
  long: { messages: rounds(20) },
  thinks: { messages: [...rounds(1), user("Q"), assistant(`${THOUGHT}4`)] },
  reasons: { messages: [user("Q"), assistant("4", { reasoning_content: "Let me see." })] },
  calls: { tools, messages: [user("Q"), calling()] },
  agent: { tools, messages: [user("Q"), calling({ reasoning_content: "Ask." }), result("17"), assistant("It is 17.")] },
};

/** Where the template itself would leave a part out or refuse. The tests below have these. */
const DEPARTS = {
  chatml: ["reasons"],
  qwen3: [],
  llama3: ["reasons"],
  gemma: ["system", "reasons", "calls", "agent"],
  mistral: ["reasons"],
};

test("a chat's last row is the whole render, and evaluation sends transformers' prompt", async () => {
  const cases = Object.entries(DEPARTS).map(([family, departs]) => ({
    family,
    names: Object.keys(CHATS).filter((name) => !departs.includes(name)),
  }));
  const settings = { enable_thinking: false, date_string: "26 Jul 2024" };
  const asked = ({ messages, tools }) => [
    { conversation: messages, tools, ...settings },
    { conversation: messages.slice(0, -1), tools, ...settings, add_generation_prompt: true },
  ];
  const { renders } = await stock({
    renders: cases.map(({ family, names }) => ({
      folder: folders[family],
      chats: names.flatMap((name) => asked(CHATS[name])),
    })),
  });
  for (const [place, { family, names }] of cases.entries()) {
    const tokenizer = await open(family);
    for (const name of names) {
      const [whole, prompt] = renders[place].splice(0, 2);
      const { rows, line } = await trained(CHATS[name], tokenizer);
      const end = whole.findLastIndex((id) => tokenizer.stopTokens.includes(id)) + 1;
      expect([...rows.at(-1).tokens], `${family} ${name}`).toEqual(whole.slice(0, end));
      expect([...(await promptTokens(line, { tokenizer, memory: {} }))], `${family} ${name}`).toEqual(prompt);
    }
  }
});

const CALL = '{"name": "price", "arguments": {"of": "T", "days": [1, 2.5]}}';
const COMPACT = '{"of":"T","days":[1,2.5]}';

test.each([
  ["chatml", "plain", "It is é.<|im_end|>"],
  ["chatml", "reasons", `${THOUGHT}4<|im_end|>`],
  ["qwen3", "plain", "It is é.<|im_end|>"],
  ["qwen3", "thinks", `Reply 0.<|im_end|>${THOUGHT}4<|im_end|>`],
  ["qwen3", "agent", `<think>\nAsk.\n</think>\n\n<tool_call>${CALL}</tool_call><|im_end|>It is 17.<|im_end|>`],
  ["llama3", "padded", "42<|eot_id|>"],
  ["llama3", "calls", `${CALL}<|eom_id|>`],
  ["gemma", "reasons", `${THOUGHT}4<end_of_turn>`],
  ["mistral", "system", " Reply 0.<|im_end|> Reply 1.<|im_end|>"],
  ["mistral", "calls", `[CALLS]${CALL}<|im_end|>`],
  ["deepseek", "plain", "It is é.<|im_end|>"],
  ["deepseek", "thinks", "Reply 0.<|im_end|>Let me see.\n</think>\n\n4<|im_end|>"],
  ["deepseek", "reasons", "Let me see.\n</think>\n\n4<|im_end|>"],
  ["deepseek", "calls", `<call>price ${COMPACT}</call><|im_end|>`],
])("with a %s template, the targets of the chat %s are its turns", async (family, name, targets) => {
  expect((await trained(CHATS[name], await open(family))).targets).toBe(targets);
});

test("tools that a template doesn't list, and results that it has no role for, become text", async () => {
  expect((await trained(CHATS.calls, await open("deepseek"))).texts[0]).toMatch(
    /^<tools>\n.*"Costs ≥ 0".*<｜User｜>Q/s,
  );
  expect((await trained(CHATS.calls, await open("gemma"))).texts[0]).toMatch(/user\n<tools>\n.*<\/tools>\n\nQ/s);
  const messages = [user("Q"), calling(), result("17"), result("18"), assistant("Both.")];
  expect((await trained({ messages }, await open("gemma"))).texts).toEqual([
    expect.stringContaining(
      "user\n<tool_response>\n17\n</tool_response>\n<tool_response>\n18\n</tool_response><end_of",
    ),
  ]);
});

test.each([
  ["llama3", { messages: [user("Q"), calling({ content: "I'll look." })] }, /leaves out the text of turn 2/],
  ["mistral", { messages: [user("Q"), system("Now be brief."), assistant("A")] }, /leaves out its system message/],
  ["gemma", { messages: [user("Q"), ...rounds(1)] }, /refuses the prompt: Roles must alternate/],
  ["chatml", { ...CHATS.plain, chat_template_kwargs: { persona: "A pirate" } }, /has persona, which .* never reads/],
])("a %s template that would lose a part of a row refuses it", async (family, row, words) => {
  await expect(trained(row, await open(family))).rejects.toThrow(words);
});

test("a row's template settings hold in training and in evaluation", async () => {
  const tokenizer = await open("qwen3");
  const { line, targets } = await trained(
    { ...CHATS.plain, chat_template_kwargs: { enable_thinking: true } },
    tokenizer,
  );
  expect(targets).toBe("<think>\n\n</think>\n\nIt is é.<|im_end|>");
  expect(await tokenizer.decode([...(await promptTokens(line, { tokenizer, memory: {} }))])).toMatch(/assistant\n$/);
});

test("a chat with tools takes the tool_use template", async () => {
  const folder = modelWith();
  write(join(folder, "additional_chat_templates/tool_use.jinja"), FAMILIES.chatml.template);
  expect((await trained(CHATS.calls, await ChatTokenizer.open(folder))).targets).toBe(
    `<tool_call>${CALL}</tool_call><|im_end|>`,
  );
});

test("think tags that are special tokens stay whole in an answer, and no other special token does", async () => {
  const tokenizer = await ChatTokenizer.open(modelWith({ ...FAMILIES.qwen3, special: ["<think>", "</think>"] }));
  const messages = [user("Q"), assistant(THOUGHT, { tool_calls: [call("say", { text: "<|im_end|>" })] })];
  expect((await trained({ messages }, tokenizer)).targets).toBe(
    `${THOUGHT}<tool_call>{"name": "say", "arguments": {"text": "< |im_end|>"}}</tool_call><|im_end|>`,
  );
});

test("examples in memory carry no loss", async () => {
  const memory = { examples: [{ id: "1", messages: rounds(1), tokens: 0 }] };
  expect(await trainedOn({ id: "row", ...CHATS.plain }, await open("chatml"), memory)).toMatchObject({
    texts: [expect.stringContaining("Reply 0.")],
    targets: "It is é.<|im_end|>",
  });
});

test.each([
  ["chatml", 1e6],
  ["qwen3", 100],
])("a long chat's turns are each rendered a few times, with a %s template and %i tokens", async (family, maxTokens) => {
  const tokenizer = await open(family);
  const render = vi.spyOn(tokenizer.template, "render");
  const messages = rounds(500).with(3, assistant("Wrong.", { weight: 0 }));
  const replies = range(500).flatMap((round) => (round === 1 ? [] : `Reply ${round}.<|im_end|>`));
  expect((await trained({ messages }, tokenizer, maxTokens))?.targets).toBe(
    maxTokens > 100 ? replies.join("") : undefined,
  );
  expect(render.mock.calls.flatMap(([turns]) => turns).length).toBeLessThan(20 * messages.length);
});
