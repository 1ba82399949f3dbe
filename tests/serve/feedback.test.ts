// What counts as a repeat, what one learner can tell of another, and what an overlong request costs.
import { join } from "node:path";
import { sum } from "es-toolkit";
import { expect, onTestFinished, test, vi } from "vitest";
import { TextTokenizer } from "../../src/core/chat/tokenizer.js";
import { json, scratch } from "../helpers/files.js";
import { tinyModel } from "../helpers/tiny-model.js";
import { ask, correct, refusal, tell, withServer } from "./helpers.js";

const learning = (learn, settings = {}) => ({ learn, learners: scratch(), settings });

test("feedback that has since been contradicted is learned again, and a retry isn't", async () => {
  const options = learning("icl");
  await withServer(tinyModel(), options, async ({ as }) => {
    const { id } = await ask(as("ann"), "Capital?", { n: 2 });
    const { id: other } = await ask(as("ann"), "Capital?");
    const { id: unrelated } = await ask(as("ann"), "Town?");
    const given = [
      [{ id, answer: "Paris" }, false],
      [{ id, answer: "Lyon" }, false],
      [{ id, answer: "Paris" }, false],
      [{ id, answer: "Paris" }, true],
      [{ id: other, answer: "Lyon" }, false],
      [{ id: unrelated, answer: "Oslo" }, false],
      [{ id, answer: "Paris" }, false],
      [{ id: unrelated, answer: "Oslo" }, true],
    ];
    for (const [feedback, repeated] of given) expect(await tell(as("ann"), feedback)).toMatchObject({ repeated });
  });
  const { examples } = json(options.learners, "ann", "states", "6", "snapshot.json").memory;
  expect(examples.map(({ messages }) => messages.at(-1).content)).toEqual(["Oslo", "Paris"]);
});

test("so is a reward, but not for what was said of another choice", async () => {
  await withServer(tinyModel(), learning("ace", { learn: { reflector: { maxTokens: 8 } } }), async ({ as }) => {
    const { id } = await ask(as("ann"), "Capital?", { n: 2 });
    const repeats = [];
    for (const feedback of [{ reward: 1 }, { reward: 0 }, { reward: 1 }, { reward: 0, index: 1 }, { reward: 1 }])
      repeats.push((await tell(as("ann"), { id, ...feedback })).repeated);
    expect(repeats).toEqual([false, false, false, false, true]);
  });
});

test.each(["icl", "lora"])("no %s learner's prompt is cached for any other caller", async (method) => {
  const secret = (name) => `${name} ${"is a secret. ".repeat(60)}`;
  const cached = async (client, name) => (await ask(client, secret(name))).usage.prompt_tokens_details.cached_tokens;
  await withServer(tinyModel(), learning(method), async ({ client, as }) => {
    expect(await cached(as("ann"), "One")).toBe(0);
    expect(await cached(as("ann"), "One")).toBeGreaterThan(0);
    expect([await cached(as("bob"), "One"), await cached(client, "One")]).toEqual([0, 0]);
    await client.delete("/learners/ann");
    expect(await cached(as("ann"), "One")).toBe(0);
    // From the second feedback on, the served state is asked the prompt too, for the gain.
    for (const name of ["Two", "Three"]) await correct(as("ann"), secret(name), "Oslo");
    expect([await cached(as("eve"), "Three"), await cached(client, "Three")]).toEqual([0, 0]);
  });
});

test("nor is its compiled schema", async () => {
  const format = { type: "json_schema", json_schema: { name: "it", schema: { enum: ["secret"] } } };
  await withServer(tinyModel(), learning("icl"), async ({ as, calls }) => {
    for (const name of ["ann", "ann", "bob"])
      expect((await ask(as(name), "?", { response_format: format })).choices[0].message.content).toBe('"secret"');
    expect(new Set(calls.flatMap(({ admit }) => admit.map(({ schema }) => schema.json))).size).toBe(2);
  });
});

test.each(["lora", "icl", "ace", "sdpo"])("no route of a %s server tokenises 3.9 MB", async (method) => {
  const huge = "sales rose 😀 ".repeat(240_000);
  const settings = { learn: method === "ace" ? { reflector: { maxTokens: 8 } } : {} };
  const options = learning(method, settings);
  await withServer(tinyModel(), options, async ({ client, as }) => {
    const { id } = await ask(as("ann"), "Town?");
    const tokenising = vi.spyOn(TextTokenizer.prototype, "encodeOnce");
    const spanning = vi.spyOn(TextTokenizer.prototype, "encodeSpans");
    onTestFinished(() => void vi.restoreAllMocks());
    const requests = [
      () => ask(client, huge),
      () => ask(as("ann"), huge, { stream: true }),
      () => ask(client, "", { messages: Array(100_000).fill({ role: "user", content: "a" }) }),
      () => client.responses.create({ model: "m", input: "Hi", instructions: huge }),
      () => tell(as("ann"), { id, answer: huge }),
    ];
    for (const request of requests) expect((await refusal(request())).code).toBe("context_length_exceeded");
    expect((await tell(as("ann"), { id, answer: "Oslo", text: huge })).t).toBe(1);
    const texts = [...tokenising.mock.calls, ...spanning.mock.calls].map(([text]) => text);
    expect(sum(texts.map(({ length }) => length))).toBeLessThan(300_000);
  });
  expect(json(join(options.learners, "ann", "feedback.jsonl")).text.length).toBeLessThan(40_000);
});
