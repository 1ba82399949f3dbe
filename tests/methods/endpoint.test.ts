// The reflecting endpoint, against the ways in which real servers differ and fail.
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test, vi } from "vitest";
import { completeAll, EndpointError } from "../../src/core/generate/endpoint.js";
import { reflectorSettings, reflectRemotely } from "../../src/learn/reflection/reflector.js";
import { StoppedError } from "../../src/support/errors.js";
import { mockEndpoint } from "../helpers/mock-endpoint.js";
import { sendJson, serve } from "../helpers/mock-server.js";
import { failureOf, watchedJob } from "../hub/helpers.js";

async function reflector(reply, how = {}, written = {}) {
  const mock = Object.assign(await mockEndpoint(reply), how);
  const settings = reflectorSettings.parse({ endpoint: { ...mock.endpoint, keyVariable: "MOCK_KEY" }, ...written });
  return { mock, ask: (prompts, job = watchedJob()) => reflectRemotely(prompts, settings, settings.endpoint, job) };
}

test.each(["vllm", "ollama", "reasoning", "strict", "unstreamed"])(
  "a server such as %s keeps to maxTokens, and a reply that it cuts is warned of",
  async (server) => {
    const { ask } = await reflector((prompt) => prompt, { server }, { maxTokens: 2 });
    const job = watchedJob();
    expect((await ask(["short", "far too long"], job)).replies).toEqual(["short", "far too "]);
    expect(job.warnings).toEqual([expect.stringMatching(/cut off in 1 of 2 reflections. Raise reflector.maxTokens/)]);
  },
);

test("the temperature is sent, and a stream's tokens are counted", async () => {
  const { mock, ask } = await reflector(() => "Fine");
  expect(await ask(["a", "b"])).toEqual({ replies: ["Fine", "Fine"], tokens: 20 });
  expect(mock.requests).toMatchObject(Array(2).fill({ temperature: 0.3, stream: true }));
});

test("a reasoning model reflects at its own temperature, and isn't sent again what it has refused", async () => {
  const { mock, ask } = await reflector(() => "Fine", { server: "reasoning" });
  const notes = [];
  const job = watchedJob(({ message }) => notes.push(message));
  expect(await ask(["a", "b"], job)).toEqual({ replies: ["Fine", "Fine"], tokens: 20 });
  mock.requests.length = 0;
  await ask(["c"], job);
  expect([mock.requests.length, notes]).toEqual([1, ["mock takes no temperature, so it uses its own"]]);
});

test("a temperature that the recipe chose isn't dropped", async () => {
  const { ask } = await reflector(() => "Fine", { server: "reasoning" }, { temperature: 0 });
  await expect(ask(["a"])).rejects.toThrow(/Only the default \(1\).*Remove reflector.temperature/);
});

test("a slow reply, and one that waits behind it in the server's queue, outlast the time-out", async () => {
  const reply = (prompt) => (prompt === "queued" ? sleep(3000, "Late") : "word".repeat(30));
  const { mock, ask } = await reflector(reply, { msPerToken: 100 });
  vi.stubEnv("GAINCHAIN_TIMEOUT", "1.5");
  expect([(await ask(["first", "queued"])).replies, mock.requests.length]).toEqual([["word".repeat(30), "Late"], 2]);
});

const beginning = (response) =>
  response
    .writeHead(200, { "content-type": "text/event-stream" })
    .write('data: {"choices":[{"delta":{"content":"Hal"}}]}\n\n');

test.each([
  ["before its reply", () => {}],
  ["in the middle of its reply", (_, response) => beginning(response)],
])("a server that falls silent %s times out, and gives way to a stop", async (_, reply) => {
  const { mock, ask } = await reflector(reply);
  vi.stubEnv("GAINCHAIN_TIMEOUT", "1");
  const error = await failureOf(ask(["a"]));
  expect([error instanceof EndpointError, error.message, mock.requests.length]).toEqual([
    true,
    expect.stringMatching(/^mock at http.* nothing was sent or received for 1 second.*GAINCHAIN_TIMEOUT.*resume/),
    2,
  ]);
  vi.stubEnv("GAINCHAIN_TIMEOUT", "");
  const job = watchedJob();
  setTimeout(job.stop, 200);
  await expect(ask(["a"], job)).rejects.toThrow(StoppedError);
});

test.each([
  ["ends early", (response) => response.end()],
  ["is dropped", (response) => response.socket.end()],
  ["ends in an error", (response) => response.end('data: {"error":{"message":"Overloaded"}}\n\n')],
])("a stream that %s is asked for again, and the others aren't", async (_, end) => {
  let breaks = 1;
  const { mock, ask } = await reflector((prompt, response) => {
    if (prompt === "a" || breaks-- <= 0) return "Whole";
    beginning(response);
    end(response);
  });
  expect([(await ask(["a", "b"])).replies, mock.requests.length]).toEqual([["Whole", "Whole"], 3]);
});

test("a rate limit is announced without the key, and a stop ends the wait", async () => {
  vi.stubEnv("MOCK_KEY", "made-up-key");
  const { ask } = await reflector((_, response) =>
    sendJson(response, 429, { error: { message: "Slow down, made-up-key" } }, { "retry-after": "600" }),
  );
  const job = watchedJob((_, stop) => setTimeout(stop, 20));
  await expect(ask(["a", "b"], job)).rejects.toThrow(StoppedError);
  expect(job.warnings).toEqual([expect.stringMatching(/429 Slow down, \[key\]. Waiting 10m 0s/)]);
});

test.each([
  [
    (response) => sendJson(response, 400, { object: "error", message: "The prompt is too long" }),
    /400 The prompt is too/,
  ],
  [(response) => sendJson(response, 401, { error: { message: "No key" } }), /401 No key. MOCK_KEY is not set/],
  [(response) => response.end("<html>"), /its reply is no chat completion/],
])("a failure that won't pass ends the batch at once, with its reason", async (fail, message) => {
  const { ask } = await reflector((prompt, response) => prompt === "bad" && fail(response));
  const job = watchedJob();
  await expect(ask(["never answered", "bad"], job)).rejects.toThrow(message);
  expect(job.warnings).toEqual([]);
});

test("the key doesn't follow a redirect to another host", async () => {
  vi.stubEnv("MOCK_KEY", "made-up-key");
  const other = await mockEndpoint(() => "Moved");
  const { url } = await serve((_, response) => response.writeHead(307, { location: other.endpoint.url }).end());
  const { ask } = await reflector(() => "", {}, { endpoint: { url, model: "mock", keyVariable: "MOCK_KEY" } });
  expect([(await ask(["a"])).replies, other.requests[0].authorization]).toEqual([["Moved"], undefined]);
});

test("a prompt that Ollama truncates in silence gets one warning, and one that fits gets none", async () => {
  const { ask } = await reflector(() => "Fine", { server: "ollama" });
  const job = watchedJob();
  const sentence = "The reply was wrong, so write down a lesson. ";
  await ask([sentence.repeat(300), `${" ".repeat(50_000)}${"-".repeat(50_000)}`], job);
  expect(job.warnings).toEqual([]);
  await ask([sentence.repeat(400), sentence.repeat(4000)], job);
  expect(job.warnings).toEqual([expect.stringMatching(/read only 2,050 tokens.*OLLAMA_CONTEXT_LENGTH/)]);
});

const llamaCpp = {
  code: 400,
  type: "exceed_context_size_error",
  message: "request (7000 tokens) exceeds the available context size (4096 tokens), try increasing it",
};
const refusing = (message) => (response) => sendJson(response, 400, { object: "error", message, code: 400 });

test.each([
  ["llama.cpp", (response) => sendJson(response, 400, { error: llamaCpp })],
  ["SGLang", refusing("The input (7000 tokens) is longer than the model's context length (4096 tokens).")],
  ["SGLang's scheduler", refusing("Input length (7000 tokens) exceeds the maximum allowed length (4090 tokens).")],
  ["vLLM", refusing("'max_tokens' is too large: 64. This model's maximum context length is 4096 tokens")],
  [
    "LM Studio, in a stream",
    (response) =>
      response
        .writeHead(200, { "content-type": "text/event-stream" })
        .end(`event: error\ndata: ${JSON.stringify({ error: { message: JSON.stringify(llamaCpp) } })}\n\n`),
  ],
])("an overflow at %s ends an actor's episode, and stops a reflector at once with the cause", async (_, refuse) => {
  const { mock, ask } = await reflector((_, response) => void refuse(response));
  const turn = { messages: [{ role: "user", content: "a" }], maxTokens: 64, mayOverflow: true };
  expect(await completeAll([turn], { ...mock.endpoint, retries: 0 }, watchedJob())).toMatchObject([
    { ending: "overflow" },
  ]);
  await expect(ask(["a"])).rejects.toThrow("Raise the server's context length.");
  expect(mock.requests.length).toBe(2);
});
