// npm run bench:soak -- [REQUESTS]: a tiny model's server under mixed requests, and its two processes' memory.
import { join } from "node:path";
import { createInterface } from "node:readline";
import { range } from "es-toolkit";
import { execa } from "execa";
import OpenAI from "openai";
import { withScratchFolder } from "../src/support/files/scratch.js";
import { packageFolder } from "../src/support/places.js";
import { bytes, count, table } from "../src/support/words.js";

const REQUESTS = Number(process.argv[2] ?? 10_000);
const CLIENTS = 16;
const LEARNERS = 24;
const READINGS = 10;
const schema = {
  type: "object",
  properties: { up: { type: "boolean" } },
  required: ["up"],
  additionalProperties: false,
};

/** Whole replies, streams, responses and schemas in turn. One in 100 is a learner's, and gets feedback. */
async function send(client: OpenAI, number: number): Promise<void> {
  const content = `Question ${number}. ${"More words. ".repeat(number % 5)}`;
  const request = { model: "gainchain", messages: [{ role: "user" as const, content }], max_tokens: 4 };
  if (number % 100 === 0) {
    const options = { headers: { "gainchain-learner": `learner-${(number / 100) % LEARNERS}` } };
    const { id } = await client.chat.completions.create(request, options);
    await client.post("/feedback", { ...options, body: { id, answer: "Yes" } });
  } else if (number % 4 === 0) await client.chat.completions.create(request);
  else if (number % 4 === 1) await client.chat.completions.stream(request).finalContent();
  else if (number % 4 === 2)
    await client.responses.create({ model: "gainchain", input: content, max_output_tokens: 4 });
  else
    await client.chat.completions.create({
      ...request,
      response_format: { type: "json_schema", json_schema: { name: "reply", schema } },
    });
}

async function resident(...which: string[]): Promise<string> {
  return bytes(1024 * Number((await execa("ps", ["-o", "rss=", ...which])).stdout));
}

await withScratchFolder(async (learners) => {
  const program = join(packageFolder, "dist/cli/main.js");
  const model = join(packageFolder, "tests/vectors/qwen3-ttt");
  const server = execa("node", [program, "serve", model, "--port", "0", "--learn", "lora", "--learners", learners], {
    stderr: "inherit",
  });
  const { value: line = "" } = await createInterface(server.stdout)[Symbol.asyncIterator]().next();
  const client = new OpenAI({
    baseURL: line.split(" ").at(-1),
    apiKey: process.env.GAINCHAIN_API_KEY || "none",
    maxRetries: 0,
  });
  const rows = [["requests", "failed", "controller", "kernel"]];
  let sent = 0;
  let failed = 0;
  for (const reading of range(1, READINGS + 1)) {
    const caller = async (): Promise<void> => {
      while (sent < (REQUESTS * reading) / READINGS) await send(client, sent++).catch(() => failed++);
    };
    await Promise.all(range(CLIENTS).map(caller));
    rows.push([
      count(sent),
      count(failed),
      await resident("-p", String(server.pid)),
      await resident("--ppid", String(server.pid)),
    ]);
  }
  server.kill();
  await server;
  console.log(table(rows));
  process.exitCode = Number(failed > 0);
});
