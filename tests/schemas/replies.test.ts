// Schemas as zod and Pydantic write them. Every reply of a random model must pass the library that wrote its schema.
import { join } from "node:path";
import { chunk } from "es-toolkit";
import { execa } from "execa";
import fc from "fast-check";
import { afterAll, beforeAll, expect, test } from "vitest";
import { z } from "zod";
import { ChatTokenizer } from "../../src/core/chat/tokenizer.js";
import { json } from "../helpers/files.js";
import { tinyModel } from "../helpers/tiny-model.js";
import { ask, asking, collected, refusal, serving } from "../serve/helpers.js";

const SEED = Number(process.env.GAINCHAIN_TEST_SEED ?? 1);
const root = join(import.meta.dirname, "..", "..");
const format = (schema) => ({ response_format: { type: "json_schema", json_schema: { name: "reply", schema } } });

let server: Awaited<ReturnType<typeof serving>>;
let tokenizer: ChatTokenizer;
beforeAll(async () => {
  const model = tinyModel({ layers: 1 });
  tokenizer = await ChatTokenizer.open(model);
  server = await serving(model, { settings: { limits: { stringTokens: 6 } } });
});
afterAll(() => server.stop());

const favouring = async (marks) => ({
  logit_bias: Object.fromEntries(
    await Promise.all([...marks].map(async (mark, rank) => [(await tokenizer.encode(mark))[0], 100 - 20 * rank])),
  ),
});

async function repliesTo(schema, more = {}) {
  // Lists and objects would otherwise run on to the limit.
  const closing = Object.fromEntries(
    await Promise.all([..."]}"].map(async (mark) => [(await tokenizer.encode(mark))[0], 1])),
  );
  const asked = { ...format(schema), temperature: 1, seed: SEED, n: 4, max_tokens: 900, logit_bias: closing, ...more };
  const { choices } = await ask(server.client, "Go", asked).catch((error) => {
    throw new Error(`${error.message} ${JSON.stringify(schema)}`);
  });
  expect(choices.filter(({ finish_reason }) => finish_reason !== "stop")).toEqual([]);
  return choices.map(({ message }) => message.content);
}

async function complaintsOf(type, more = {}, schema = z.toJSONSchema(type)) {
  return (await repliesTo(schema, more)).flatMap((reply) => {
    const { error } = type.safeParse(JSON.parse(reply));
    return error ? `${reply}: ${z.prettifyError(error)}` : [];
  });
}

const tree = z.object({
  get branches() {
    return z.array(tree);
  },
});
const flag = z.boolean();
const ZOD_LEAVES = [
  ...[z.string(), z.number(), z.int(), z.int32(), z.float32(), z.float64(), flag, z.null(), z.json(), tree],
  ...[z.enum(["a", "b"]), z.literal([1, "x"]), z.templateLiteral(["id-", z.int()])],
  ...[z.number().positive(), z.number().gt(1).lt(1.5), z.number().gt(-0.5).lt(0), z.int().min(5).max(99).multipleOf(5)],
  ...[z.number().min(0).max(9).multipleOf(0.1), z.string().min(2).max(5), z.string().startsWith("a/").lowercase()],
  ...[z.string().regex(/^(?=.*[A-Z])(?=.*\d)(?!.*_)\w{4,8}$/), z.string().regex(/^[\w-.]{2}\/\s$/)],
  ...[z.email(), z.uuid(), z.url(), z.hostname(), z.ipv4(), z.ipv6(), z.cidrv4(), z.base64(), z.ulid(), z.e164()],
  ...[z.iso.date(), z.iso.time(), z.iso.datetime(), z.iso.datetime({ offset: true }), z.iso.duration(), z.emoji()],
  ...[z.record(z.enum(["a", "b"]), flag), z.partialRecord(z.enum(["a", "b"]), flag), z.record(z.uuid(), flag)],
  z.record(
    z
      .string()
      .min(2)
      .regex(/^[a-c]+$/),
    flag,
  ),
  z.string().regex(/^(?!^[-+.]*$)[+-]?0*(?:\d{0,4}|(?=[\d.]{1,7}0*$)\d{0,4}\.\d{0,2}0*$)/),
  z.string().regex(/^(?!\s)/),
  z.object({ gone: z.never().optional() }),
  z.discriminatedUnion("kind", [z.object({ kind: z.literal("a") }), z.object({ kind: z.literal("b"), flag })]),
];
const ZOD_WRAPPERS = [
  (inner) => inner,
  (inner) => inner.nullable(),
  (inner) => z.array(inner).min(1).max(2),
  (inner) => z.record(z.string(), inner),
  (inner) => z.tuple([inner, flag]),
  (inner) => z.union([inner, z.literal("none")]),
  (inner) => z.object({ inner, note: z.string().optional() }),
];

test("zod accepts every reply to a schema of its ordinary types, in each draft that it writes", async () => {
  // Every leaf is used, so that no seed passes by luck.
  const [leaves] = fc.sample(fc.shuffledSubarray(ZOD_LEAVES, { minLength: ZOD_LEAVES.length }), { seed: SEED });
  const wrappers = fc.sample(fc.constantFrom(...ZOD_WRAPPERS), { seed: SEED, numRuns: leaves.length });
  const groups = chunk(
    leaves.map((leaf, place) => wrappers[place](leaf)),
    3,
  );
  const complaints = groups.map((fields, place) => {
    const type = z.object({ ...fields });
    return complaintsOf(type, {}, z.toJSONSchema(type, { target: place % 2 ? "draft-7" : "draft-2020-12" }));
  });
  expect((await Promise.all(complaints)).flat()).toEqual([]);
});

test("numbers keep within any bounds, open or closed", async () => {
  const edge = fc.oneof(
    fc.integer({ min: -2, max: 2 }),
    fc.integer({ min: -250, max: 250 }).map((cents) => cents / 100),
  );
  const bounded = fc
    .tuple(
      fc.uniqueArray(edge, { minLength: 2, maxLength: 2 }),
      fc.constantFrom("gt", "gte"),
      fc.constantFrom("lt", "lte"),
    )
    .map(([edges, above, below]) =>
      z
        .number()
        [above](Math.min(...edges))
        [below](Math.max(...edges)),
    );
  const type = z.object({ ...fc.sample(bounded, { seed: SEED, numRuns: 30 }) });
  // Short numbers are the likeliest to fall on a bound.
  const [comma] = await tokenizer.encode(",");
  expect(await complaintsOf(type, { n: 16, logit_bias: { [comma]: 3 } })).toEqual([]);
});

test("Pydantic accepts every reply to a schema of its ordinary types", async () => {
  async function pydantic(input) {
    const script = join(root, "tests", "oracles", "pydantic_types.py");
    return JSON.parse((await execa(join(root, ".venv", "bin", "python"), [script, String(SEED)], { input })).stdout);
  }
  const replies = await Promise.all((await pydantic("")).map((schema) => repliesTo(schema)));
  expect(replies.length).toBeGreaterThan(10);
  expect(await pydantic(JSON.stringify(replies))).toEqual([]);
});

test.each([
  ["above-zero", z.object({ rate: z.number().gt(0).max(0.5) })],
  ["zod-record", z.object({ shares: z.record(z.string(), z.int().min(0).max(100)) })],
  ["decimal-lookahead", z.object({ revenue: z.number().or(z.string().regex(/^[+-]?(\d+\.?\d*|\.\d+)$/)) })],
  ["int64-bounds", z.object({ shares: z.number().refine((value) => Math.abs(value) < 2 ** 63) })],
])("every reply fits tests/inputs/schema-%s", async (name, type) => {
  const { response_format, ...request } = json(root, "tests", "inputs", `schema-${name}`, "request.json");
  expect(await complaintsOf(type, { ...request, logit_bias: {} }, response_format.json_schema.schema)).toEqual([]);
});

test.each([
  ["an exponent stays finite", z.number(), "e9"],
  ["nines don't round up to an open bound", z.number().min(0).lt(1), "9."],
  ["zeros don't reach an open bound", z.number().gt(1).lt(1.5), "0.1"],
  ["nor below zero", z.number().gt(-0.5).lt(0), "}0"],
  ["a date has a leap day only in a leap year", z.iso.date(), "92", { type: "string", format: "date" }],
  [
    "OpenAPI's open bounds hold",
    z.number().gt(0).max(0.5),
    "}0",
    { type: "number", minimum: 0, exclusiveMinimum: true, maximum: 0.5 },
  ],
])("however stubborn the model, %s", async (_, type, marks, written = z.toJSONSchema(type)) => {
  const schema = { type: "object", properties: { value: written }, required: ["value"], additionalProperties: false };
  expect(await complaintsOf(z.object({ value: type }), { n: 1, ...(await favouring(marks)) }, schema)).toEqual([]);
});

const asTool = (parameters) => ({
  tools: [{ type: "function", function: { name: "save", parameters } }],
  tool_choice: "required",
  max_tokens: 120,
});
const holding = (value) => ({
  type: "object",
  properties: { value },
  required: ["value"],
  additionalProperties: false,
});

test("a set has no repeats, in a stream and in a forced call too, and its numbers keep their digits", async () => {
  const large = { type: "integer", minimum: 7e18, maximum: 8e18 };
  const schema = holding({ type: "array", items: large, uniqueItems: true, minItems: 1, maxItems: 3 });
  const stubborn = { ...(await favouring(",7")), max_tokens: 200 };
  const only = /^\{"value": ?\[7777777777777777777\]\}$/;
  const chunks = await collected(ask(server.client, "Go", { ...format(schema), ...stubborn, stream: true }));
  expect(chunks.map(({ choices }) => choices[0].delta.content ?? "").join("")).toMatch(only);
  const flags = holding({ type: "array", items: { const: 1 }, uniqueItems: true, minItems: 1, maxItems: 3 });
  const { choices } = await ask(server.client, "Go", { ...asTool(flags), ...stubborn });
  expect(JSON.parse(choices[0].message.tool_calls[0].function.arguments)).toEqual({ value: [1] });
});

test("a reply that breaks a rule which no grammar holds fails with the rule, and one that is cut says so", async () => {
  const schema = holding({ const: 1, not: { type: "integer" } });
  const request = asking("Go", { ...format(schema), max_tokens: 40 });
  const { chat, responses } = server.client;
  const failures = await Promise.all(
    [
      chat.completions.create(request),
      collected(chat.completions.create({ ...request, stream: true })),
      ask(server.client, "Go", asTool(schema)),
      responses.create({ model: "m", input: "Go", text: { format: { type: "json_schema", name: "reply", schema } } }),
    ].map(refusal),
  );
  for (const { code, message } of failures)
    expect([code, message]).toEqual(["schema_not_met", expect.stringMatching(/\/value .*\(not\)/)]);

  const fine = format(holding({ const: 1 }));
  expect((await refusal(ask(server.client, "Go", { ...fine, stop: ":" }))).message).toMatch(/stop string/);
  expect((await ask(server.client, "Go", { ...fine, max_tokens: 2 })).choices[0].finish_reason).toBe("length");
});

test.each([
  [{ type: "string", pattern: "^(.+)\\1$" }, /backreference/],
  [{ type: "string", pattern: "(" }, /unclosed group/],
  [{ type: "integer", minimum: 2, maximum: 1 }, /minimum/],
  [{ type: "text" }, /text/],
])("a schema that can't be used is refused with the reason: %j", async (schema, reason) => {
  const { status, message } = await refusal(ask(server.client, "Go", format(schema)));
  expect([status, message]).toEqual([400, expect.stringMatching(reason)]);
});
