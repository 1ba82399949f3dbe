// npm run bench:corrections -- [--name NAME] [--set KEY=VALUE] METHOD…: how soon a served learner takes a correction.
import { parseArgs } from "node:util";
import type OpenAI from "openai";
import { withScratchFolder } from "../src/support/files/scratch.js";
import { duration, table } from "../src/support/words.js";
import { withServer } from "./server.js";

const MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct";
const MOST_CORRECTIONS = 12;
const QUESTION = "What is the name of our office cat?";
const REWORDED = "What do we call the cat in our office?";
/** Other questions, each with a word that a right answer has. None is one of the penalty's anchors. */
const OTHERS = {
  "What is the capital of Japan?": "Tokyo",
  "What is the capital of Germany?": "Berlin",
  "What is the name of the planet that we live on?": "Earth",
  "What is the name of the largest ocean?": "Pacific",
  "What is a baby sheep called?": "lamb",
  "What color is grass?": "green",
  "How many days are in a week?": "seven|7",
  "Who painted the Mona Lisa?": "Vinci",
};

const { values, positionals: methods } = parseArgs({
  allowPositionals: true,
  options: { name: { type: "string", default: "Vondrakel" }, set: { type: "string", multiple: true, default: [] } },
});

async function ask(client: OpenAI, content: string): Promise<{ id: string; text: string }> {
  const messages = [{ role: "user" as const, content }];
  const { id, choices } = await client.chat.completions.create({
    model: MODEL,
    messages,
    temperature: 0,
    max_tokens: 20,
  });
  return { id, text: choices[0]?.message.content ?? "" };
}

async function othersRight(client: OpenAI): Promise<string> {
  const isRight = async ([question, word]: [string, string]) =>
    new RegExp(word, "i").test((await ask(client, question)).text);
  const marks = await Promise.all(Object.entries(OTHERS).map(isRight));
  return `${marks.filter(Boolean).length} of ${marks.length}`;
}

const rows = [["method", "corrections", "reworded", "others right", "stateless", "time", "last reply"]];
for (const learn of methods) {
  await withScratchFolder((learners) =>
    withServer(MODEL, { learn, learners, set: values.set }, async (clientOf) => {
      const client = clientOf("pupil");
      const { name } = values;
      let reply = await ask(client, QUESTION);
      let corrections = 0;
      let seconds = 0;
      for (; !reply.text.includes(name) && corrections < MOST_CORRECTIONS; corrections++) {
        const body = { id: reply.id, answer: `Our office cat is called ${name}.`, measure: false };
        seconds += (await client.post<{ usage: { device_seconds: number } }>("/feedback", { body })).usage
          .device_seconds;
        reply = await ask(client, QUESTION);
      }
      const knows = (text: string): boolean => text.includes(name);
      rows.push([
        ...[
          learn,
          knows(reply.text) ? String(corrections) : "not learned",
          knows((await ask(client, REWORDED)).text) ? "yes" : "no",
        ],
        ...[await othersRight(client), await othersRight(clientOf()), duration(seconds), JSON.stringify(reply.text)],
      ]);
    }),
  );
}
console.log(table(rows));
