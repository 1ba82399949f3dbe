// How served `lora` learns a corrected fact: its cues and neighbours, and which feedback gets them.
import { join } from "node:path";
import { omit, range, uniq } from "es-toolkit";
import { expect, test } from "vitest";
import { cueOf, neighbourOf } from "../../src/learn/data/variations.js";
import { readChecksummed, writeChecksummed } from "../../src/support/files/checksummed.js";
import { json, lines, scratch } from "../helpers/files.js";
import { decisiveModel } from "../helpers/tiny-model.js";
import { correct, exactly, withServer } from "./helpers.js";

const model = decisiveModel();
const CAT = "What is the name of our office cat?";
const fact = {
  question: CAT,
  answer: "Our office cat is called Catkin.",
  leadIn: "Our office cat is called",
  keywords: [
    { word: "cat", isSubject: true, surprisal: 9, substitutes: ["dog"] },
    { word: "office", isSubject: true, surprisal: 6, substitutes: ["school"] },
    { word: "name", isSubject: false, surprisal: 3, substitutes: ["title"] },
  ],
};
const stepCounts = (learners, name) => lines(join(learners, name, "feedback.jsonl")).map(({ steps }) => steps.length);

test("cues vary, keep the most surprising word, and have neither the answer nor another subject", () => {
  const cues = range(50).map((seed) => cueOf(fact, seed));
  expect(uniq(cues).length).toBeGreaterThan(40);
  for (const cue of cues) {
    expect(cue).toMatch(/\bcat\b/);
    expect(cue).not.toMatch(/Catkin|dog|school/);
  }
});

test("a neighbour has one word of the subject swapped, in the question and the lead-in alike", () => {
  const neighbours = range(50).map((seed) => Object.values(neighbourOf(fact, CAT, seed)).join(" "));
  expect(uniq(neighbours).sort()).toEqual([
    "What is the name of our office dog? Our office dog is called",
    "What is the name of our school cat? Our school cat is called",
  ]);
  expect(neighbourOf(fact, "Which category?", 0)).toBeUndefined();
});

test("only a short question with a plain answer is cued, and a restart between lessons changes nothing", async () => {
  const options = { learn: "lora", learners: scratch(), settings: { learn: { cues: 3, kl: null } } };
  const lessons = [
    [CAT, "Our office cat is called Catkin."],
    ["What is the next move?", '{"action": "fold"}'],
    ["Sum up the office news.", "All is well."],
    ["What is the long story?", "It goes on. ".repeat(20)],
    ["Where is the spare key?", "Upstairs"],
  ];
  const unbroken = await withServer(model, options, async ({ client, as }) => {
    for (const [question, answer] of lessons) await correct(as("ann"), question, answer);
    for (const [question, answer] of lessons.slice(0, -1)) await correct(as("bob"), question, answer);
    expect(await exactly(as("ann"), CAT)).not.toEqual(await exactly(client, CAT));
    return exactly(as("ann"), CAT);
  });
  expect(stepCounts(options.learners, "ann")).toEqual([3, 2, 2, 2, 3]);
  await withServer(model, options, async ({ as }) => {
    await correct(as("bob"), ...lessons.at(-1));
    const { logprobs } = await exactly(as("bob"), CAT);
    for (const [place, { logprob }] of logprobs.content.entries())
      expect(logprob).toBeCloseTo(unbroken.logprobs.content[place].logprob, 4);
  });
});

test("a learner of release 7ab7e41 keeps its rank, its rate and its two steps", async () => {
  const options = { learn: "lora", learners: scratch() };
  const former = { learn: { rank: 8, learningRate: 5e-4, cues: 0, kl: null } };
  await withServer(model, { ...options, settings: former }, ({ as }) => correct(as("ann"), CAT, "Catkin"));
  const path = join(options.learners, "ann", "learner.json");
  const record = await readChecksummed(path);
  await writeChecksummed(path, { ...record, settings: omit(record.settings, ["cues"]) });

  await withServer(model, { ...options, settings: { learn: { kl: null } } }, async ({ as }) => {
    for (const name of ["ann", "bob"]) await correct(as(name), CAT, "Tibbles");
  });
  const { steps } = lines(join(options.learners, "ann", "feedback.jsonl")).at(-1);
  expect(steps.map(({ learningRate }) => learningRate)).toEqual([5e-4, 5e-4]);
  expect(json(options.learners, "bob", "learner.json").settings).not.toHaveProperty("cues");
});
