// POST /v1/completions, through OpenAI's client.
import { range, sum } from "es-toolkit";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { ChatTokenizer } from "../../src/core/chat/tokenizer.js";
import { scratch } from "../helpers/files.js";
import { tinyModel } from "../helpers/tiny-model.js";
import { ask, collected, correct, refusal, serving, withServer } from "./helpers.js";

const TEXT = "The café's cat is called Tom.";
const complete = (client, prompt, more = {}) =>
  client.completions.create({ model: "any", prompt, temperature: 0, max_tokens: 6, ...more });
const scoring = { echo: true, logprobs: 1, max_tokens: 0 };
const closeTo = (values) => values.map((value) => expect.closeTo(value, 4));

describe("the served state", () => {
  let server: Awaited<ReturnType<typeof serving>>;
  let client: typeof server.client;
  let tokenizer: ChatTokenizer;
  beforeAll(async () => {
    const model = tinyModel();
    tokenizer = await ChatTokenizer.open(model);
    server = await serving(model, { settings: { limits: { context: 64 } } });
    ({ client } = server);
  });
  afterAll(() => server.stop());

  test("continues a rendered chat as the chat route does, and scores an echo as it did when writing", async () => {
    const prompt = await tokenizer.encodePrompt([{ role: "user", content: "Hi" }]);
    const [chat] = (await ask(client, "Hi", { max_tokens: 6, logprobs: true })).choices;
    server.calls.length = 0;
    const [written] = (await complete(client, prompt, { logprobs: 0 })).choices;
    const expected = closeTo(chat.logprobs.content.map(({ logprob }) => logprob));
    expect([written.text, written.logprobs.token_logprobs]).toEqual([chat.message.content, expected]);

    const tokens = server.calls.flatMap(({ news }) => news.flatMap((delta) => delta.tokens));
    const { choices, usage } = await complete(client, [...prompt, ...tokens], { ...scoring, logprobs: 3 });
    const { token_logprobs: scores, top_logprobs: top } = choices[0].logprobs;
    expect([scores[0], top[0], scores.slice(prompt.length)]).toEqual([null, null, expected]);
    // lm-evaluation-harness tells a greedy token by exact equality.
    const isGreedy = (place) => scores[place] === Math.max(...Object.values<number>(top[place]));
    expect(range(prompt.length, scores.length).every(isGreedy)).toBe(true);
    expect(range(1, prompt.length).every(isGreedy)).toBe(false);
    expect([usage.prompt_tokens, usage.completion_tokens]).toEqual([scores.length, 0]);
  });

  test("answers a batch in order, as texts or as tokens, and streams the same", async () => {
    const texts = [TEXT, "a", "Two words"];
    const more = { echo: true, logprobs: 2, n: 2 };
    const { choices } = await complete(client, texts, more);
    const alone = await Promise.all(texts.map(async (text) => (await complete(client, text)).choices[0].text));
    expect(choices.map(({ index, text }) => [index, text])).toEqual(
      range(6).map((index) => [index, texts[index >> 1] + alone[index >> 1]]),
    );
    const { tokens, text_offset: offsets } = choices[4].logprobs;
    expect(offsets).toEqual(range(tokens.length).map((place) => tokens.slice(0, place).join("").length));

    const prompts = await Promise.all(texts.map((text) => tokenizer.encode(text)));
    const streamed = { ...more, stream: true, stream_options: { include_usage: true } };
    const chunks = await collected(complete(client, prompts, streamed));
    for (const { index, text, logprobs } of choices) {
      const parts = chunks.flatMap((chunk) => chunk.choices).filter((part) => part.index === index);
      expect([parts.map((part) => part.text).join(""), parts.at(-1).finish_reason]).toEqual([text, "length"]);
      expect(parts.flatMap((part) => part.logprobs?.text_offset ?? [])).toEqual(logprobs.text_offset);
    }
    expect(chunks.at(-1).usage).toMatchObject({ prompt_tokens: prompts.flat().length, completion_tokens: 36 });
  });

  test("stops at a stop string, and gives the end token's log-probability too", async () => {
    const [{ text }] = (await complete(client, TEXT)).choices;
    const stop = text.slice(4, 7);
    const [stopped] = (await complete(client, TEXT, { stop: [stop, TEXT], echo: true })).choices;
    expect([stopped.text, stopped.finish_reason]).toEqual([TEXT + text.slice(0, text.indexOf(stop)), "stop"]);

    const ending = { ...scoring, max_tokens: 1, logit_bias: { [tokenizer.endToken]: 100 } };
    const [ended] = (await complete(client, [5, 6, 7], ending)).choices;
    expect([ended.finish_reason, ended.logprobs.token_logprobs.length]).toEqual(["stop", 4]);
  });

  test("scores a prompt of one token or of the whole context, and continues an empty one", async () => {
    const lengthOf = async (prompt) => (await complete(client, prompt, scoring)).choices[0].logprobs.tokens.length;
    expect([await lengthOf([5]), await lengthOf(range(64))]).toEqual([1, 64]);
    expect((await complete(client, "")).usage.completion_tokens).toBe(6);
  });

  test.each([
    [range(64), {}, "context_length_exceeded", "prompt"],
    ["word ".repeat(10_000), { stream: true }, "context_length_exceeded", "prompt"],
    [[[1], [5000]], scoring, "invalid_value", "prompt"],
    [[], {}, "invalid_value", "prompt"],
    [Array(129).fill("a"), { n: 2 }, "invalid_value", "prompt"],
    ["a", { logit_bias: { 5000: 1 } }, "invalid_value", "logit_bias"],
    ["a", { suffix: "b" }, "invalid_value", "suffix"],
    ["a", { best_of: 3 }, "invalid_value", "best_of"],
  ])("refuses what it can't answer, by name (%#)", async (prompt, more, code, param) => {
    expect(await refusal(complete(client, prompt, more))).toMatchObject({ status: 400, code, param });
  });

  test("an unknown route under /v1 is told the routes that there are", async () => {
    expect((await refusal(client.post("/embeddings"))).message).toMatch(/no POST \/v1\/embeddings.*\/v1\/completions/);
  });
});

test.each(["lora", "icl"])("what a learner has learned by %s changes its scores, and no one else's", async (learn) => {
  await withServer(tinyModel(), { learn, learners: scratch() }, async ({ as, client }) => {
    const scores = async (asker) => (await complete(asker, TEXT, scoring)).choices[0].logprobs.token_logprobs.slice(1);
    const served = await scores(client);
    await correct(as("desk"), "What is the cat called?", TEXT);
    const learned = await scores(as("desk"));
    expect(learned).toHaveLength(served.length);
    expect(Math.abs(sum(learned) - sum(served))).toBeGreaterThan(0.01);
    expect([await scores(client), await scores(as("other"))]).toEqual([closeTo(served), closeTo(served)]);
  });
});
