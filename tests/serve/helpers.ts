import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { omit } from "es-toolkit";
import OpenAI from "openai";
import { EngineCrashError } from "../../src/engines/contract.js";
import { serve } from "../../src/index.js";
import { LearnerFolder } from "../../src/store/learners/folder.js";
import { filesUnder } from "../../src/support/files/durable.js";
import { gainchain } from "../helpers/command.js";
import { sharedEngine } from "../helpers/engine.js";
import { json } from "../helpers/files.js";

function clientsOf(url) {
  const as = (learner, more = {}) =>
    new OpenAI({
      baseURL: url,
      apiKey: "none",
      maxRetries: 0,
      defaultHeaders: learner && { "gainchain-learner": learner },
      ...more,
    });
  return { url, as, client: as(undefined) };
}

/**
 * The real server in this process, on the tests' one kernel. `calls` gets the engine's decoding calls, and after `crash`
 * the next one fails as it does in a dead kernel. `apart` leaves that kernel to a chain that runs meanwhile. Each state
 * that is loaded beside another takes one more kernel, and `wrap` can change any of their calls.
 */
export async function serving(
  source,
  { apart = false, wrap = (engine) => engine, onEvent = (_event) => {}, ...options } = {},
) {
  // Shared kernels are told apart by their micro-batch.
  const inUse = new Set(apart ? [256] : []);
  const events = [];
  const calls = [];
  let isDead = false;
  const crash = () => {
    isDead = true;
  };
  async function openEngine() {
    isDead = false;
    const microBatchTokens = [256, 255, 254].find((tokens) => !inUse.has(tokens));
    inUse.add(microBatchTokens);
    const engine = await sharedEngine(microBatchTokens === 256 ? {} : { microBatchTokens });
    async function decode(admit, drop) {
      if (isDead) throw new EngineCrashError("The kernel was killed.");
      const news = await engine.serving.decode(admit, drop);
      calls.push({ admit, drop, news });
      return news;
    }
    const close = async () => void inUse.delete(microBatchTokens);
    return wrap({ ...engine, serving: { ...engine.serving, decode }, close });
  }
  const stopper = new AbortController();
  let resolve = (_url) => {};
  const listening = new Promise((listened) => (resolve = listened));
  async function readEvents() {
    for await (const event of serve(source, { port: 0, openEngine, signal: stopper.signal, ...options })) {
      events.push(event);
      onEvent(event);
      if (event.type === "listening") resolve(event.url);
    }
  }
  const ended = readEvents();
  async function stop() {
    stopper.abort();
    await ended;
  }
  return { ...clientsOf(await Promise.race([listening, ended])), calls, crash, events, stop };
}

export async function withServer(source, options, work) {
  const server = await serving(source, options);
  try {
    return await work(server);
  } finally {
    await server.stop();
  }
}

/** The built command, with a kernel of its own. */
export async function servingCommand(args, options = {}) {
  const child = gainchain(["serve", ...args, "--port", "0"], options);
  const failed = child.then(({ stderr }) => [stderr]);
  const [line] = await Promise.race([once(child.stdout, "data"), failed]);
  const [url] = String(line).match(/http:\S+/) ?? [];
  if (!url) throw new Error(line);
  return { ...clientsOf(url), child };
}

export const asking = (content, more = {}) => ({
  model: "gainchain",
  messages: [{ role: "user", content }],
  max_tokens: 12,
  temperature: 0,
  ...more,
});

export const ask = (client, content, more) => client.chat.completions.create(asking(content, more));
export const said = async (client, content, more) => (await ask(client, content, more)).choices[0].message.content;
export const tell = (client, body) => client.post("/feedback", { body });
export const correct = async (client, question, answer) =>
  tell(client, { id: (await ask(client, question)).id, answer });
export const refusal = (request) =>
  request.then(
    () => "none",
    (error) => error,
  );

/** The reply with its log-probabilities, which show a change that the text alone may not. */
export const exactly = async (client, content) => (await ask(client, content, { logprobs: true })).choices[0];

export async function collected(stream) {
  const parts = [];
  for await (const part of await stream) parts.push(part);
  return parts;
}

/** Every byte of a learner's state, less the copy of its last line, which has a time and a number. */
export async function learnerStateOf(...path) {
  const folder = new LearnerFolder(join(...path));
  const state = folder.state((await folder.readHistory()).length);
  const files = (await filesUnder(state)).filter((file) => file !== "snapshot.json");
  const tensors = Object.fromEntries(files.map((file) => [file, readFileSync(join(state, file), "base64")]));
  return { tensors, snapshot: omit(json(state, "snapshot.json"), ["feedback", "checksum"]) };
}
