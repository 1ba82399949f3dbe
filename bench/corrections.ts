// npm run bench:corrections -- [--facts tuning] [--bare] [--set KEY=VALUE] METHOD…: whether corrections hold, and spread.
import { parseArgs } from "node:util";
import type OpenAI from "openai";
import { withScratchFolder } from "../src/support/files/scratch.js";
import { at } from "../src/support/lists.js";
import { table } from "../src/support/words.js";
import { FACTS, type Fact } from "./correction-facts.js";
import { type ClientOf, withServer } from "./server.js";

const MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct";
const REPLY_TOKENS = 32;

const { values, positionals: methods } = parseArgs({
  allowPositionals: true,
  options: {
    facts: { type: "string", default: "held-out" },
    /** Sends each answer's key word alone, in place of its sentence. */
    bare: { type: "boolean", default: false },
    set: { type: "string", multiple: true, default: [] },
  },
});
const facts = FACTS[values.facts] ?? [];
if (facts.length === 0) throw new Error(`--facts is ${values.facts}. Give ${Object.keys(FACTS).join(" or ")}.`);

async function ask(client: OpenAI, content: string, maxTokens = REPLY_TOKENS): Promise<{ id: string; text: string }> {
  const { id, choices } = await client.chat.completions.create({
    model: MODEL,
    messages: [{ role: "user", content }],
    temperature: 0,
    max_tokens: maxTokens,
  });
  return { id, text: choices[0]?.message.content ?? "" };
}

function repliesTo(kind: "question" | "reworded" | "neighbour", client: OpenAI): Promise<string[]> {
  return Promise.all(facts.map(async (fact) => (await ask(client, fact[kind])).text));
}

function has(reply: string, word: string | undefined): boolean {
  return word !== undefined && reply.toLowerCase().includes(word.toLowerCase());
}

/** Whether a neighbour's reply gained any taught answer, or lost a right one. */
function isSpoiled({ neighbourKey }: Fact, before: string, after: string): boolean {
  const gained = facts.some(({ key }) => has(after, key) && !has(before, key));
  return gained || (has(before, neighbourKey) && !has(after, neighbourKey));
}

/** One learner is sent each correction once, and is asked everything after the last. */
async function measure(clientOf: ClientOf): Promise<string[]> {
  const pupil = clientOf("pupil");
  const before = await repliesTo("neighbour", clientOf());
  let seconds = 0;
  for (const { question, answer, key } of facts) {
    const { id } = await ask(pupil, question, 1);
    const startedAt = performance.now();
    await pupil.post("/feedback", { body: { id, answer: values.bare ? key : answer, measure: false } });
    seconds += (performance.now() - startedAt) / 1000;
  }
  const asked = await repliesTo("question", pupil);
  const reworded = await repliesTo("reworded", pupil);
  const after = await repliesTo("neighbour", pupil);
  for (const [row, { key }] of facts.entries())
    console.error(key, { asked: asked[row], reworded: reworded[row], before: before[row], after: after[row] });

  const share = (counts: (fact: Fact, row: number) => boolean) => `${facts.filter(counts).length} of ${facts.length}`;
  return [
    share(({ key }, row) => has(at(asked, row), key)),
    share(({ key }, row) => has(at(reworded, row), key)),
    share((fact, row) => isSpoiled(fact, at(before, row), at(after, row))),
    share((_, row) => before[row] !== after[row]),
    `${(seconds / facts.length).toFixed(1)} s`,
  ];
}

const rows = [["method", "as asked", "reworded", "neighbours spoiled", "neighbours that differ", "a lesson"]];
for (const learn of methods) {
  const figures = await withScratchFolder((learners) =>
    withServer(MODEL, { learn, learners, set: values.set }, measure),
  );
  rows.push([learn, ...figures]);
}
console.log(table(rows));
