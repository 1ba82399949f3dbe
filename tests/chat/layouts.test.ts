import fc from "fast-check";
import { expect, test } from "vitest";
import { ChatTokenizer } from "../../src/core/chat/tokenizer.js";
import { InputError } from "../../src/index.js";
import { LIMITS } from "../../src/support/limits.js";
import { rowOf } from "../../src/tasks/stages/read.js";
import { FAMILIES, modelWith } from "../helpers/templates.js";
import { assistant, call, result, system, trained, user } from "./helpers.js";

const read = (row) => rowOf(row, "rows.jsonl", "line 1");
const from = (speaker, value, more = {}) => ({ from: speaker, value, ...more });

const QA = [user("Q"), assistant("A")];
const TWICE = [...QA, user("R"), assistant("B")];
const SECOND_ONLY = TWICE.with(1, assistant("A", { weight: 0 }));
const THINKS = [user("Q"), assistant("A", { reasoning_content: "T" })];
const PRICE = { name: "price", parameters: { type: "object", properties: { of: { type: "string" } } } };
const CALL = { name: "price", arguments: { of: "T" } };
const CALLS = assistant("", { tool_calls: [call("price", { of: "T" })] });
const USES_TOOL = {
  messages: [user("Q"), CALLS, result("17"), assistant("A")],
  tools: [{ type: "function", function: PRICE }],
};

const LAYOUTS = [
  ["a system field", { system: "S", prompt: "Q", completion: "A" }, [system("S"), ...QA]],
  ["the same system message twice", { system: "S", messages: [system("S"), ...QA] }, [system("S"), ...QA]],
  ["two system messages", { system_prompt: "S", messages: [system("Z"), ...QA] }, [system("S\n\nZ"), ...QA]],
  ["messages as a string", { messages: JSON.stringify(QA), system: "", tools: "" }, QA],
  ["messages beside their own prompt and ratings", { prompt: "Q", messages: QA, chosen: QA, rejected: QA }, QA],
  ["turns in a prompt", { prompt: TWICE.slice(0, 3), completion: [assistant("B")] }, SECOND_ONLY],
  ["turns in a completion", { prompt: [user("Q")], completion: TWICE.slice(1) }, TWICE],
  ["messages and then a completion", { messages: TWICE.slice(0, 3), completion: "B" }, SECOND_ONLY],
  ["a last turn of weight 0", { messages: TWICE.with(3, assistant("B", { weight: 0 })) }, QA],
  [
    "a greeting in a prompt",
    { prompt: [assistant("Hi"), user("Q")], completion: "A" },
    [assistant("Hi", { weight: 0 }), ...QA],
  ],
  ...[{ train: false }, { training: false }, { loss: false }, { masked: true }, { weight: 0.0 }].map((flag) => [
    JSON.stringify(flag),
    { conversations: [from("human", "Q", flag), from("gpt", "A", flag), from("human", "R"), from("gpt", "B")] },
    SECOND_ONLY,
  ]),
  ["Alpaca", { instruction: "Q", input: "", output: "A", text: "### Q A" }, QA],
  [
    "Alpaca with everything",
    { system: "S", history: [["Q", "A"]], instruction: "R", input: "I", output: 5 },
    [system("S"), ...QA, user("R\nI"), assistant("5")],
  ],
  ...["reasoning_content", "thinking", "reasoning"].flatMap((key) => [
    [`a turn's ${key}`, { messages: [user("Q"), assistant("A", { [key]: "T" })] }, THINKS],
    [`a row's ${key}`, { messages: QA, [key]: "T" }, THINKS],
  ]),
  [
    "a thinking part",
    {
      messages: [
        user("Q"),
        assistant([
          { type: "thinking", thinking: "T" },
          { type: "text", text: "A" },
        ]),
      ],
    },
    THINKS,
  ],
  ["a refusal", { messages: [user("Q"), assistant(null, { refusal: "A" })] }, QA],
  [
    "OpenAI's function_call",
    {
      functions: [PRICE],
      messages: [
        user("Q"),
        assistant(null, { function_call: { name: "price", arguments: '{"of": "T"}' } }),
        { role: "function", content: "17" },
        assistant("A"),
      ],
    },
    USES_TOOL,
  ],
  [
    "LLaMA-Factory's tools",
    {
      tools: JSON.stringify([PRICE]),
      conversations: [
        from("human", "Q"),
        from("function_call", JSON.stringify(CALL)),
        from("observation", "17"),
        from("gpt", "A"),
      ],
    },
    USES_TOOL,
  ],
  [
    "LLaMA-Factory's thinking and two calls",
    { conversations: [from("human", "Q"), from("function_call", `<think>T</think>${JSON.stringify([CALL, CALL])}`)] },
    [user("Q"), assistant("", { reasoning_content: "T", tool_calls: [...CALLS.tool_calls, ...CALLS.tool_calls] })],
  ],
  [
    "Anthropic's parts",
    {
      system: [{ type: "text", text: "S" }],
      tools: [{ name: "price", input_schema: PRICE.parameters }],
      messages: [
        user("Q"),
        assistant([{ type: "tool_use", name: "price", input: { of: "T" } }]),
        user([{ type: "tool_result", content: [{ type: "text", text: "17" }] }]),
        assistant("A"),
      ],
    },
    { ...USES_TOOL, messages: [system("S"), ...USES_TOOL.messages] },
  ],
  [
    "Gemini's parts",
    {
      systemInstruction: { parts: [{ text: "S" }] },
      tools: [{ functionDeclarations: [PRICE] }],
      contents: [
        { role: "user", parts: [{ text: "Q" }] },
        { role: "model", parts: [{ functionCall: { name: "price", args: { of: "T" } } }] },
        { role: "user", parts: [{ functionResponse: { response: { price: 17 } } }] },
        { role: "model", parts: [{ text: "T", thought: true }, { text: "A" }] },
      ],
    },
    { ...USES_TOOL, messages: [system("S"), user("Q"), CALLS, result('{"price":17}'), THINKS[1]] },
  ],
  [
    "the nulls of a Parquet export",
    {
      ...{ system: null, prompt: null, conversations: null, chosen: null, images: null, chat_template_kwargs: null },
      tools: [
        {
          type: "function",
          function: {
            ...PRICE,
            strict: null,
            parameters: { type: "object", properties: { of: { type: "string", enum: null }, default: null } },
          },
        },
      ],
      messages: USES_TOOL.messages.map((turn) => ({
        ...{ tool_calls: null, function_call: null, weight: null, reasoning_content: null, name: null, ...turn },
        content: turn.content ? [{ type: "text", text: turn.content, image_url: null }] : null,
      })),
    },
    USES_TOOL,
  ],
];

test.each(LAYOUTS)("%s is read", (_, row, right) => {
  const { messages, tools } = read(row);
  expect({ messages, tools }).toEqual(Array.isArray(right) ? { messages: right } : right);
});

test("fields that aren't read reach a scorer", () => {
  expect(read({ id: 1, messages: QA, system: "S", input: "I", units: null }).extra).toEqual({
    input: "I",
    units: null,
  });
});

const nested = (depth) => `${"[".repeat(depth)}${"]".repeat(depth)}`;
const answering = (more) => ({ messages: [user("Q"), assistant("A", more)] });
const cycle = { messages: QA };
cycle.self = cycle;

test.each([
  [/messages.1.weight is 0.5/, answering({ weight: 0.5 })],
  [/both that it is trained on and that it isn't/, answering({ weight: 1, train: false })],
  [/messages.1.train_detail/, answering({ train_detail: [{ begin_offset: 0, end_offset: 1, train: false }] })],
  [/content.0 is marked to carry no loss/, answering({ content: [{ type: "text", text: "A", weight: 0 }] })],
  [/no answer/, answering({ weight: 0 })],
  [/no answer/, answering({ content: "<think>T</think>" })],
  [/reasoning in two places/, answering({ content: "<think>T</think>A", thinking: "U" })],
  [/messages.1.audio/, answering({ audio: { id: "1" } })],
  [/tool_calls.0.name is wrong/, answering({ tool_calls: [{ function: {} }] })],
  [/messages.0 is marked to be trained on/, { messages: [user("Q", { train: true }), assistant("A")] }],
  [/only the assistant's turns can/, { messages: [user("Q", { thinking: "T" }), assistant("A")] }],
  [/messages.0.content is missing or null/, { messages: [{ role: "user", message: "Q" }, assistant("A")] }],
  [/messages.0.content is missing or null/, { messages: [user(null), assistant("A")] }],
  [/messages.0.content is wrong/, { messages: [user({ message: "Q" }), assistant("A")] }],
  [
    /content.0.image_url, but only text/,
    { prompt: [user([{ type: "image_url", image_url: { url: "a.png" } }])], completion: "A" },
  ],
  [/content.0 is "image", but only text/, { prompt: [user([{ type: "image", text: null }])], completion: "A" }],
  [/it has images/, { messages: QA, images: ["a.png"] }],
  [/a chosen and a rejected answer/, { prompt: "Q", chosen: "A", rejected: "B" }],
  [
    /a chosen and a rejected answer/,
    { conversations: [from("human", "Q")], chosen: from("gpt", "A"), rejected: from("gpt", "B") },
  ],
  [
    /a chosen and a rejected answer/,
    { conversations: [from("human", "Q"), from("gpt", "A"), from("human", "R")], chosen: "A", rejected: "B" },
  ],
  [/label is false/, { prompt: "Q", completion: "A", label: false }],
  [/its weight is 2/, { messages: QA, weight: 2 }],
  [/two answers/, { messages: QA, completion: "B" }],
  [/conversations.0.from is wrong/, { conversations: [from("narrator", "Q")] }],
  [/history.0 is wrong/, { instruction: "Q", output: "A", history: ["R"] }],
  [/sets add_generation_prompt/, { messages: QA, chat_template_kwargs: { add_generation_prompt: true } }],
  [/nested over 100 deep/, { messages: QA, deep: JSON.parse(nested(LIMITS.nesting)) }],
  [/nested over 100 deep/, answering({ tool_calls: [call("f", nested(100_000))] })],
  [/nested over 100 deep/, cycle],
  [/BigInt/, { messages: QA, count: 1n }],
])("a row is refused with %s", (words, row) => {
  expect(() => read(row)).toThrow(new RegExp(`^rows.jsonl, line 1: .*${words.source}`));
});

test("a row may nest up to the limit", () => {
  expect(read({ messages: QA, deep: JSON.parse(nested(LIMITS.nesting - 1)) }).messages).toEqual(QA);
});

function placesIn(value, path = []) {
  const inner = typeof value === "object" && value ? Object.entries(value) : [];
  return [path, ...inner.flatMap(([key, own]) => placesIn(own, [...path, key]))];
}

test("any row, and any good row with parts changed, gives targets or an InputError", async () => {
  const tokenizers = await Promise.all(Object.values(FAMILIES).map((family) => ChatTokenizer.open(modelWith(family))));
  const good = LAYOUTS.map(([, row]) => row);
  const words = [...new Set(good.flatMap((row) => placesIn(row).flat())), "__proto__", "toString", "length"];
  const odd = [
    "",
    " ",
    "<think>",
    "</think>",
    "<|im_end|>",
    "\ud800",
    "😀",
    "[",
    "null",
    nested(200),
    { toString: 1 },
    [[]],
    [null],
    {},
  ];
  const value = fc.oneof(fc.jsonValue({ maxDepth: 2 }), fc.constantFrom(...odd, ...words, ...TWICE, CALLS, undefined));
  const change = fc.tuple(fc.nat(), fc.option(fc.constantFrom(...words), { freq: 2 }), value);
  const outcomes = { trained: 0, refused: 0 };
  await fc.assert(
    fc.asyncProperty(
      fc.constantFrom(...good),
      fc.array(change, { maxLength: 3 }),
      fc.nat(),
      async (row, changes, family) => {
        const holder = JSON.parse(JSON.stringify({ row }));
        for (const [pick, newKey, changed] of changes) {
          const places = placesIn(holder).slice(1);
          const path = places[pick % places.length];
          const parent = path.slice(0, -1).reduce((own, key) => own[key], holder);
          const key = Array.isArray(parent) ? path.at(-1) : (newKey ?? path.at(-1));
          Object.defineProperty(parent, key, { value: structuredClone(changed), enumerable: true, configurable: true });
        }
        try {
          if ("text" in read(holder.row)) return;
          expect((await trained(holder.row, tokenizers[family % tokenizers.length])).targets).not.toBe("");
          outcomes.trained++;
        } catch (error) {
          if (!(error instanceof InputError)) throw error;
          outcomes.refused++;
        }
      },
    ),
    { seed: 1, numRuns: 2000 },
  );
  expect(Math.min(outcomes.trained, outcomes.refused)).toBeGreaterThan(400);
});
