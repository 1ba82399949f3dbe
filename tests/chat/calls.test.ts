// Reading a reply's thinking and calls, in the format that the model's template writes.
import { join } from "node:path";
import { range } from "es-toolkit";
import { describe, expect, test } from "vitest";
import { readReply } from "../../src/core/chat/replies.js";
import { ChatTokenizer } from "../../src/core/chat/tokenizer.js";
import { toolCall } from "../../src/core/chat/tool-calls.js";
import { prepareChat, renderChat } from "../../src/core/chat/tool-prompts.js";
import { valuesIn } from "../../src/tasks/stages/read.js";
import { json, scratch, write } from "../helpers/files.js";
import { CALL_SPELLINGS, FAMILIES, modelWith, templateThatCalls } from "../helpers/templates.js";
import { assistant, call, result, sentencePiece, trained, user } from "./helpers.js";

const properties = {
  text: { type: "string" },
  code: { $ref: "#/$defs/code" },
  note: { anyOf: [{ type: "string" }, { type: "null" }] },
  id: { type: "integer" },
};
const parameters = { type: "object", properties, $defs: { code: { enum: ["30", "true"] } } };
const tools = [
  { type: "function", function: { name: "put-order", parameters } },
  { type: "function", function: { name: "time" } },
];
const ARGUMENTS = String.raw`{"text":" it's \"so\",\n<think> }","code":"30","note":null,"id":1790456123987654321,"price":10.50,"more":{"on":[true,1.0]}}`;

const open = (template) => ChatTokenizer.open(modelWith({ template, layers: 1 }));
const prepared = (tokenizer, more = {}) =>
  prepareChat({ messages: [user("Go")], tools, toolChoice: "auto", ...more }, { tokenizer, context: 2048 });

/** Also checks that nothing which a stream would show on the way is taken back. */
function read(text, tokenizer, progress = "ended") {
  const { replyFormat } = prepared(tokenizer);
  const whole = readReply(text, replyFormat, progress);
  const shown = range(text.length + 1).map((end) => readReply(text.slice(0, end), replyFormat, "going"));
  expect(
    shown.filter((part) => !whole.content.startsWith(part.content) || !whole.thought.startsWith(part.thought)),
  ).toEqual([]);
  return [whole.thought, whole.content, ...whole.calls.map((made) => made.name + made.arguments)];
}

describe.each(Object.keys(CALL_SPELLINGS))("%s's calls", (family) => {
  const opening = open(templateThatCalls(CALL_SPELLINGS[family]));
  const calls = [toolCall("a", "put-order", ARGUMENTS), toolCall("b", "time", "{}")];

  test("are read as they are trained, digit for digit, and never in thinking", async () => {
    const tokenizer = await opening;
    const draft = tokenizer.turnText(assistant("", { tool_calls: [call("time", { no: 1 })] }), { tools }).trim();
    const text = tokenizer.turnText(assistant("Let me see.", { tool_calls: calls }), { tools });
    expect(read(`<think>\n${draft}\n</think>\n\n${text}`, tokenizer)).toEqual([
      draft,
      "Let me see.",
      `put-order${ARGUMENTS}`,
      "time{}",
    ]);
    expect(read(`So. <think>${draft}</think> No.`, tokenizer)).toHaveLength(2);
    expect(read(`<think>${draft}`, tokenizer, "cut")).toEqual([draft, ""]);
  });

  test("stay text if they are cut off, or their function isn't offered", async () => {
    const tokenizer = await opening;
    const written = (made) => tokenizer.turnText(assistant("", { tool_calls: [made] }), { tools });
    for (const text of [written(call("other", { a: 1 })), written(calls[0]).split("987654321")[0]])
      expect(read(text, tokenizer)).toEqual(["", text]);
  });

  test("are prompted as a stage's row is", async () => {
    const tokenizer = await opening;
    const messages = [
      user("Go"),
      assistant("", { tool_calls: [toolCall("a", "time", '{"id":1790456123987654321}')] }),
      result("Done"),
    ];
    const row = messages.with(1, assistant("", { tool_calls: [call("time", '{"id":1790456123987654321}')] }));
    const { texts } = await trained({ tools, messages: [...row, assistant("OK")] }, tokenizer);
    expect(texts).toEqual([`${renderChat(prepared(tokenizer, { messages }), {}, tokenizer)}OK<|im_end|>`]);
    expect(texts[0]).toContain("1790456123987654321");
  });
});

const TIME = '<tool_call>{"name": "time", "arguments": {}}</tool_call>';
const { hermes, harmony, qwenXml, lfm } = CALL_SPELLINGS;
const ANALYSIS = "<|channel|>analysis<|message|>";
const HARMONY = `{# ${ANALYSIS} #}${templateThatCalls(harmony)}`;
const THOUGHT = `${ANALYSIS}Hm.<|end|><|start|>assistant<|channel|>`;

test.each(
  [
    [templateThatCalls(hermes, "<think>\n"), "Hm.\n</think>\n\nHello", ["Hm.", "Hello"]],
    [
      templateThatCalls(hermes, "<think>\n"),
      `${TIME}\n</think>\n\nLet me check.\n${TIME}`,
      [TIME, "Let me check.", "time{}"],
    ],
    [templateThatCalls(hermes), " Write <think> and a <tool_cal", ["", " Write <think> and a <tool_cal"]],
    [templateThatCalls(hermes), `${TIME}<think>${TIME}</think>`, ["", "", "time{}"]],
    [templateThatCalls(hermes), '<tool_call>{"arguments": {"a": "}"}, "name": "time"}', ["", "", 'time{"a":"}"}']],
    [
      templateThatCalls(qwenXml),
      "<function=time>\n<parameter=a>\nTrue\n</parameter>\n</function>",
      ["", "", 'time{"a":true}'],
    ],
    [
      templateThatCalls(lfm),
      "<|tool_call_start|>[time(a=['\\x41', None],)]<|tool_call_end|> time()",
      ["", "", 'time{"a":["A",null]}'],
    ],
    [HARMONY, `${THOUGHT}final<|message|>Hello`, ["Hm.", "Hello"]],
    [HARMONY, `${THOUGHT}commentary to=functions.time <|constrain|>json<|message|>{}`, ["Hm.", "", "time{}"]],
    [
      `{# <|channel>thought #}${templateThatCalls(hermes)}`,
      "<|channel>thought\nHm.\n<channel|>Hello",
      ["Hm.", "Hello"],
    ],
    [`{# [THINK] #}${templateThatCalls(hermes)}`, "[THINK]Hm.[/THINK]Hello", ["Hm.", "Hello"]],
  ].map(([template, text, parts]) => [text, template, parts]),
)("%j is split into its parts", async (text, template, parts) => {
  expect(read(text, await open(template))).toEqual(parts);
});

test("an answer that was trained with no thinking is an answer, though the prompt opens a think block", async () => {
  const tokenizer = await ChatTokenizer.open(modelWith(FAMILIES.deepseek));
  const text = tokenizer.turnText(assistant("Four"));
  expect([read(text, tokenizer)[1], read(text, tokenizer, "cut")[1]]).toEqual(["Four", ""]);
  expect(prepared(tokenizer, { schema: { type: "object" } }).opening).toBe("\n</think>\n\n");
});

test("a reply to a schema may hold what looks like a call", async () => {
  const { replyFormat } = prepared(await open(templateThatCalls(hermes)), { schema: { type: "array" } });
  const callsIn = (text) => readReply(text, replyFormat, "ended").calls.length;
  expect(['{"name": "time", "arguments": {}}', '[{"name": "time", "arguments": {}}]'].map(callsIn)).toEqual([1, 0]);
});

test("a template that takes one call at a time gets only the first", async () => {
  const tokenizer = await ChatTokenizer.open(modelWith(FAMILIES.llama3));
  expect(read('{"name": "time", "arguments": {}}; {"name": "time", "arguments": {}}', tokenizer)).toHaveLength(3);
});

test.each([hermes, ""])("a row's long numbers are trained as they stand, in objects too (%#)", async (spelling) => {
  const numbers = '{"id":1790456123987654321,"2":[0.12345678901234567890123]}';
  const turn = `{"role":"assistant","tool_calls":[{"function":{"name":"f","arguments":${numbers}}}]}`;
  const path = join(scratch(), "rows.jsonl");
  write(path, `{"messages":[{"role":"user","content":"Go"},${turn},{"role":"tool","content":${numbers}},${turn}]}`);
  const [row] = (await valuesIn(path).next()).value;
  const { texts } = await trained(row, await open(templateThatCalls(spelling)));
  expect(texts[0].match(/\[0\.12345678901234567890123\], ?"id": ?1790456123987654321/g)).toHaveLength(3);
});

test("a SentencePiece vocabulary's byte tokens give their bytes", async () => {
  const folder = modelWith({ layers: 1 });
  const file = sentencePiece(json(folder, "tokenizer.json"));
  write(join(folder, "tokenizer.json"), file);
  const tokenizer = await ChatTokenizer.open(folder);
  expect(tokenizer.bytesOf(file.model.vocab["<0xF0>"])).toEqual([0xf0]);
});
