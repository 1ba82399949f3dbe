// Replies that keep to a JSON schema, from a model with random weights, and tool calls.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { Ajv2020 } from "ajv/dist/2020.js";
import { range } from "es-toolkit";
import { describe, expect, test } from "vitest";
import { ChatTokenizer } from "../../src/core/chat/tokenizer.js";
import { json, lines, sharedFilings } from "../helpers/files.js";
import { finishRun, problemsOf, questions, stageRecipe } from "../helpers/learning.js";
import { FAMILIES, modelWith } from "../helpers/templates.js";
import { tinyModel } from "../helpers/tiny-model.js";
import { ask, asking, refusal, said, withServer } from "./helpers.js";

const benchmark = join(sharedFilings, "..", "cl-bench");
const format = (schema) => ({ response_format: { type: "json_schema", json_schema: { name: "reply", schema } } });
const faultsOf = (schema, text) => {
  const validate = new Ajv2020({ strict: false }).compile(schema);
  return validate(JSON.parse(text)) ? [] : validate.errors;
};
const object = (properties, more = {}) => ({
  type: "object",
  properties,
  required: Object.keys(properties),
  additionalProperties: false,
  ...more,
});

const NESTED = object(
  {
    note: { type: "string" },
    share: { type: "number", minimum: 0, maximum: 1 },
    parts: { type: "array", minItems: 2, items: { $ref: "#/$defs/part" } },
  },
  {
    $defs: {
      part: object({ kind: { enum: ["a", "b"] }, size: { type: "number" }, name: { type: "string", minLength: 3 } }),
    },
  },
);

test("every reply validates and ends, greedy or not, however much the model wants to go on", async () => {
  const model = tinyModel();
  const tokenizer = await ChatTokenizer.open(model);
  const bias = async (marks, size) => ({
    logit_bias: Object.fromEntries(
      await Promise.all([...marks].map(async (mark) => [(await tokenizer.encode(mark))[0], size])),
    ),
  });
  const stubborn = [
    { temperature: 0 },
    { temperature: 1, n: 8 },
    await bias("7", 100),
    await bias("\\", 100),
    await bias(",", 100),
    await bias(" \n", 100),
  ];
  await withServer(model, { settings: { limits: { stringTokens: 10 } } }, async ({ client }) => {
    for (const more of stubborn) {
      const { choices } = await ask(client, "Go", { ...format(NESTED), seed: 1, max_tokens: 500, ...more });
      for (const { message, finish_reason } of choices)
        expect([finish_reason, faultsOf(NESTED, message.content)]).toEqual(["stop", []]);
    }
    const any = await said(client, "Go", { response_format: { type: "json_object" }, max_tokens: 100 });
    expect(JSON.parse(any)).toBeTypeOf("object");
    const remote = await refusal(ask(client, "Go", format({ $ref: "elsewhere.json" })));
    expect([remote.status, remote.code]).toEqual([400, "invalid_json_schema"]);
  });
});

describe.skipIf(!existsSync(benchmark))("Continual Learning Bench", () => {
  // Its replies are long, and one layer writes them soonest.
  const roomy = { layers: 1, config: { max_position_embeddings: 8192 } };

  test("every reply for its seven schemas validates", { tags: ["long"] }, async () => {
    await withServer(tinyModel(roomy), {}, async ({ client }) => {
      const asked = json(benchmark, "schemas.json").flatMap(({ schema }) =>
        [{ temperature: 0 }, { temperature: 1, n: 3, seed: 0 }].map(async (more) => {
          const { choices } = await ask(client, "Go", { ...format(schema), max_tokens: null, ...more });
          return choices.map(({ message }) => faultsOf(schema, message.content));
        }),
      );
      expect((await Promise.all(asked)).flat()).toEqual(Array(28).fill([]));
    });
  });

  test("its 30 requests are answered, or refused for their length", { tags: ["long"] }, async () => {
    await withServer(tinyModel(roomy), { settings: { limits: { stringTokens: 16 } } }, async ({ client }) => {
      async function answerTo({ path, body }, previous) {
        const link = body.previous_response_id && { previous_response_id: (await previous).id };
        return client.post(path.replace("/v1", ""), { body: { ...body, ...link, seed: 0 } }).catch((error) => error);
      }
      // All at once, so that they share a batch. One that continues a response waits for it.
      const requests = lines(benchmark, "requests.jsonl");
      const answers = [];
      for (const request of requests) answers.push(answerTo(request, answers.at(-1)));
      const outcomes = (await Promise.all(answers)).map((answer, index) => {
        const { body } = requests[index];
        const text = answer.choices?.[0].message.content ?? answer.output?.[0].content[0].text;
        const { schema } = body.response_format?.json_schema ?? body.text.format;
        return text === undefined ? answer.code : faultsOf(schema, text).length;
      });
      expect(outcomes.filter((own) => own !== 0 && own !== "context_length_exceeded")).toEqual([]);
      expect(outcomes.filter((own) => own === 0).length).toBeGreaterThan(24);
    });
  });
});

const weather = object({ city: { $ref: "#/$defs/city" } }, { $defs: { city: { enum: ["Oslo", "Lima"] } } });
const tools = [
  { type: "function", function: { name: "weather", parameters: weather } },
  { type: "function", function: { name: "time" } },
];

test.each(Object.keys(FAMILIES))(
  "with a template like %s's, a tool is called, and its result is read",
  async (family) => {
    await withServer(modelWith(FAMILIES[family]), {}, async ({ client, calls }) => {
      const more = { tools, tool_choice: { type: "function", function: { name: "weather" } }, max_tokens: 60 };
      const [{ message, finish_reason }] = (
        await client.chat.completions.stream(asking("Cold?", more)).finalChatCompletion()
      ).choices;
      const [call] = message.tool_calls;
      expect([finish_reason, call.function.name, faultsOf(weather, call.function.arguments)]).toEqual([
        "tool_calls",
        "weather",
        [],
      ]);

      const messages = [
        { role: "user", content: "Cold?" },
        message,
        { role: "tool", tool_call_id: call.id, content: "Minus nine" },
      ];
      calls.length = 0;
      await ask(client, "", { messages, tools });
      const prompt = await (await ChatTokenizer.open(modelWith(FAMILIES[family]))).decode([
        ...calls[0].admit[0].tokens,
      ]);
      expect(prompt).toMatch(/time.*Minus nine/s);

      const flat = tools.map((tool) => ({ type: "function", ...tool.function }));
      const request = { model: "m", input: "Cold?", tools: flat, tool_choice: "required", max_output_tokens: 60 };
      const { id, output } = await client.responses.stream(request).finalResponse();
      const input = [{ type: "function_call_output", call_id: output[0].call_id, output: "Noon" }];
      expect((await client.responses.create({ ...request, input, previous_response_id: id })).output[0].type).toBe(
        "function_call",
      );

      // A history that was cut short may begin with the assistant's turn, or be empty.
      for (const cut of [
        [{ role: "assistant", content: "a" }, ...range(2).map(() => ({ role: "user", content: "b" }))],
        [],
      ])
        expect((await ask(client, "", { messages: cut })).choices).toHaveLength(1);
    });
  },
);

test("a stage's schema holds its evaluation and its attempts, and reflections can be held to theirs", async () => {
  const schema = object({ up: { type: "boolean" } });
  const rows = (name) => questions(name, 6, (row) => `{"up":${row % 2 === 0}}`);
  const reflector = { schema: true, maxTokens: 200 };
  const chain = stageRecipe({
    stages: [{ name: "one", schema, train: rows("a"), eval: rows("b") }],
    phases: [
      { stage: "one", method: "grpo", samples: 4, name: "grpo" },
      { stage: "one", method: "ace", reflector, batchSize: 3, name: "ace" },
      { stage: "one", method: "gepa", reflector, calls: 30, name: "gepa" },
    ],
  });
  const { steps } = await finishRun(chain);
  const predictions = lines(chain.out, "phases", "grpo", "predictions.jsonl");
  expect(predictions.flatMap(({ output }) => faultsOf(schema, output))).toEqual([]);
  expect(new Set(predictions.map(({ reward }) => reward))).toEqual(new Set([0, 1]));
  expect(steps[0].reward).toBeGreaterThan(0);
  const reflected = steps.filter(({ counts }) => counts?.reflections);
  expect(reflected.length).toBeGreaterThan(2);
  expect(reflected.filter(({ counts }) => counts.unparsed || counts.askedAgain)).toEqual([]);
  expect(await problemsOf(chain, ["engine.kind=tfjs"])).toMatch(
    /stages\[0\].schema needs replies that keep to a JSON schema/,
  );
});

test("the server's own limit closes a list that would go on, for a client that sets none", async () => {
  const schema = object({ sizes: { type: "array", minItems: 1, items: { enum: [1] } } });
  const comma = (await (await ChatTokenizer.open(tinyModel())).encodeOnce(","))[0];
  await withServer(tinyModel(), { settings: { limits: { schemaReplyTokens: 60 } } }, async ({ client }) => {
    const request = { ...format(schema), max_tokens: undefined, logit_bias: { [comma]: 100 } };
    const { choices, usage } = await ask(client, "Sizes?", request);
    expect(faultsOf(schema, choices[0].message.content)).toEqual([]);
    expect(usage.completion_tokens).toBeLessThanOrEqual(60);
  });
});
