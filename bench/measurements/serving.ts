// The server's speed, through OpenAI's client: by the number of callers, and under a schema.
import { maxBy, median, range, sumBy } from "es-toolkit";
import type OpenAI from "openai";
import { ChatTokenizer } from "../../src/core/chat/tokenizer.js";
import { at } from "../../src/support/lists.js";
import { inventedText } from "../filings.js";
import { withServer } from "../server.js";
import type { Measurement, Setting } from "../setting.js";

const CLIENTS = 16;
const TOKENS = 96;
const REPLIES = { cuda: { promptTokens: 145, newTokens: 128 }, cpu: { promptTokens: 36, newTokens: 16 } };
const text = { type: "string", minLength: 8, maxLength: 40 };
const item = { type: "object", properties: { name: text, size: { type: "integer" } }, required: ["name", "size"] };
const SCHEMA = { type: "array", minItems: 50, items: { ...item, additionalProperties: false } };

type Request = Omit<OpenAI.ChatCompletionCreateParamsNonStreaming, "model">;

/** Sends all at once. The time includes reading the prompts, and the tokens are those written. */
async function timedReplies(client: OpenAI, requests: Request[]): Promise<{ seconds: number; tokens: number }> {
  const startedAt = performance.now();
  const replies = await Promise.all(
    requests.map((request, seed) => client.chat.completions.create({ model: "gainchain", seed, ...request })),
  );
  const seconds = (performance.now() - startedAt) / 1000;
  return { seconds, tokens: sumBy(replies, ({ usage }) => usage?.completion_tokens ?? 0) };
}

async function secondsAToken(
  client: OpenAI,
  round: number,
  clients: number,
  schema?: Record<string, unknown>,
): Promise<number> {
  const requests = range(clients).map(
    (row): Request => ({
      // A schema is also shown to the model, so those without one are given as much to read.
      messages: [
        ...(schema
          ? []
          : [{ role: "system" as const, content: `Reply in JSON, to this schema:\n${JSON.stringify(SCHEMA)}` }]),
        { role: "user", content: `Write story ${round}/${row}/${clients}.` },
      ],
      max_tokens: TOKENS,
      ...(schema && { response_format: { type: "json_schema", json_schema: { name: "reply", schema } } }),
    }),
  );
  const { seconds, tokens } = await timedReplies(client, requests);
  return seconds / tokens;
}

function serverSettingsOf({ device, precision, compile }: Setting["engine"]) {
  return { engine: { device, precision, compile } };
}

/** A question that no other begins like, whose prompt has at least `tokens` tokens, and at most a word more. */
async function questionOf(tokenizer: ChatTokenizer, name: string, tokens: number): Promise<Request["messages"]> {
  const words = inventedText(name, tokens).split(" ");
  for (let length = Math.floor(tokens / 4); ; length++) {
    const messages = [{ role: "user" as const, content: words.slice(0, length).join(" ") }];
    if ((await tokenizer.encodePrompt(messages)).length >= tokens) return messages;
  }
}

/** Tokens a second for 1, 16 and 64 clients that ask at once: the best round's, after one that warms up. */
export async function* servedRates({ folder, engine, rounds, info, openEngine }: Setting): AsyncGenerator<Measurement> {
  const { promptTokens, newTokens } = REPLIES[info.device === "cuda" ? "cuda" : "cpu"];
  const tokenizer = await ChatTokenizer.open(folder);
  yield* await withServer(folder, { settings: serverSettingsOf(engine), openEngine }, async (clientOf) => {
    const measurements: Measurement[] = [];
    for (const clients of [1, 16, 64]) {
      const timed = [];
      for (const round of range(rounds + 1)) {
        const names = range(clients).map((row) => `${clients}/${round}/${row}`);
        const questions = await Promise.all(names.map((name) => questionOf(tokenizer, name, promptTokens)));
        const requests = questions.map((messages) => ({ messages, max_tokens: newTokens }));
        timed.push(await timedReplies(clientOf(), requests));
      }
      measurements.push({
        id: `served ${clients}`,
        work: `Served, ${clients} × ${newTokens} new tokens`,
        who: "gainchain",
        ...(maxBy(timed.slice(1), ({ tokens, seconds }) => tokens / seconds) ?? at(timed, 0)),
        firstSeconds: at(timed, 0).seconds,
        askedTokens: clients * newTokens,
      });
    }
    return measurements;
  });
}

/** A real tokenizer is needed for a schema's true cost, so SmolLM2's shapes are served by the pretrained model. */
export async function* serving({ engine, rounds, folder, shape }: Setting): AsyncGenerator<Measurement> {
  const model = shape === "smollm2-135m" ? "HuggingFaceTB/SmolLM2-135M-Instruct" : folder;
  const [one, many, held]: [number[], number[], number[]] = [[], [], []];
  await withServer(model, { settings: serverSettingsOf(engine) }, async (clientOf) => {
    for (const round of range(-1, rounds)) {
      one.push(await secondsAToken(clientOf(), round, 1));
      held.push(await secondsAToken(clientOf(), round, 1, SCHEMA));
      many.push(await secondsAToken(clientOf(), round, CLIENTS));
    }
  });
  const measured = (who: string, [_, ...times]: number[]): Measurement => ({
    ...{ work: "Serving", who, tokens: TOKENS, seconds: TOKENS * median(times) },
    ratios: times.map((seconds, round) => seconds / Number(one[round + 1])),
  });
  yield* [measured("one client", one), measured("16 clients", many), measured("one client with a schema", held)];
}
