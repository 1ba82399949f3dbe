import { countBy, range, sum, sumBy, uniq } from "es-toolkit";
import { describe, expect, test } from "vitest";
import { cueFor, heldOutCue } from "../../src/core/cues.js";
import { namingOf } from "../../src/core/statements.js";
import { Recitations } from "../../src/learn/data/recitations.js";
import { NEW_DECK, reviewed, reviewsFor } from "../../src/learn/data/reviews.js";
import { documentsRecipe } from "../helpers/documents.js";
import { beforeCall } from "../helpers/engine.js";
import { json, lines } from "../helpers/files.js";
import { finishRun, followRun } from "../helpers/learning.js";

const statementOf = (date, text, title = "Shop notes") => ({
  id: date + text,
  document: date,
  title,
  date,
  content_split: text,
});

test.each([
  ["Velmar, annual report for fiscal 2017", "Velmar, 2017"],
  ["Velmar Inc., 10-K", "Velmar Inc., February 2018"],
  ["Novaria 2016: annual report", "Novaria, 2016"],
  ["kestrel 4.18.0", "kestrel, 4.18.0"],
  ["March 2016: minutes", "minutes, March 2016"],
  ["2016-03-04", "2016-03-04"],
])("%s is headed %s", (title, heading) => expect(namingOf({ title, date: "2018-02-01" }).heading).toBe(heading));

describe("cues", () => {
  const text = "Kettle sales rose 16% to $36.4 million, driven by the KC-46A range.";
  const cuesOf = (frequencyOf) =>
    range(200).map((seed) => cueFor(text, { frequencyOf, previous: "", subject: "Velmar", time: "2018" }, seed));

  test("vary, name the document, and never give a figure away", () => {
    const cues = cuesOf(() => 1);
    expect(uniq(cues).length).toBeGreaterThan(190);
    expect(cues.filter((cue) => !/Velmar/.test(cue) || !/2018/.test(cue) || /16|36/.test(cue))).toEqual([]);
  });

  test("prefer the words that are rare in the document", () => {
    const having = (cues) => cues.filter((cue) => cue.includes("sales")).length;
    expect(having(cuesOf((word) => (word === "sales" ? 20 : 1)))).toBeLessThan(having(cuesOf(() => 1)) / 3);
  });

  test("take words from a script without spaces", () => {
    const cue = cueFor("公司在东京开设了十二家商店。", { frequencyOf: () => 1, previous: "" }, 1);
    expect(cue).toMatch(/\p{sc=Han}/u);
    expect(cue).not.toContain("公司在东京开设了");
  });

  test("a held-out one leaves its answer out", () => {
    const { question, answer } = heldOutCue(statementOf("2018-02-01", text), 1);
    expect(text).toContain(answer);
    expect(question).not.toContain(answer);
  });
});

test("only a later date supersedes, and a superseded statement is cued only with its time", () => {
  const old = statementOf("2018-02-01", "All timber is bought from Larkfield Sawmill.");
  const current = statementOf("2020-02-01", "All timber is now bought from Oxlow Forestry.");
  const sameDay = statementOf("2020-02-01", "Some timber is bought from Oxlow Yard.");
  const unrelated = statementOf("2018-02-01", "The spare key hangs behind the barometer.");
  const recitations = new Recitations([old, unrelated, current, sameDay]);
  const undated = (statement) =>
    range(40)
      .map((seed) => recitations.chatFor({ id: "", statement }, seed, { asPlainText: String }).messages[0].content)
      .filter((cue) => !/20\d\d/.test(cue)).length;
  expect(undated(old)).toBe(0);
  for (const statement of [current, sameDay, unrelated]) expect(undated(statement)).toBeGreaterThan(10);
});

test.each([
  ["Shop notes", "The key hangs by the door."],
  ["Velmar, annual report for 2017", "Velmar, 2017: The key hangs by the door."],
])("a sentence of %s is recited as %j", (title, reply) => {
  const statement = statementOf("2018-02-01", "The key hangs by the door.", title);
  const { messages } = new Recitations([statement]).chatFor({ id: "", statement }, 1, { asPlainText: String });
  expect(messages[1].content).toBe(reply);
});

test.each([
  [["Stock", "Sales"], 3, 3],
  [["Stock in 2018", "Sales in 2018"], 1, 0.2],
  [["Stock", "Sales in 2018"], 2, 1.6],
])("beside the documents %j, a step has %d anchors that weigh %d", async (titles, count, weight) => {
  const texts = ["The shop has nine lamps in its store.", "A trader bought four ropes last week."];
  const files = Object.fromEntries(
    titles.map((title, place) => [`2018-05-0${place + 1}.md`, `# ${title}\n\n${texts[place]}\n`]),
  );
  const questions = [{ document: "2018-05-01.md", question: "How many lamps are there?", answer: "nine" }];
  const phases = [{ period: 2018, method: "study", rank: 2, steps: 1, batchSize: 2, kl: { most: 4 } }];
  let anchorRows = [];
  const wrap = beforeCall("forwardBackward", 1, (_, rows) => {
    anchorRows = rows.slice(titles.length);
  });
  await finishRun(documentsRecipe({ years: [], files, questions, phases }), { wrap });
  expect(anchorRows).toHaveLength(count);
  expect(sum(anchorRows.flatMap(({ targets }) => [...targets.weights]))).toBeCloseTo(weight, 5);
});

test("reviews reach every row, and return most to those that go worst", () => {
  let deck = NEW_DECK;
  const seen = [];
  for (const step of range(1, 101)) {
    const reviews = reviewsFor(deck, { poolSize: 50, count: 2, step });
    seen.push(...reviews.indexes);
    const losses = reviews.indexes.map((index) => (index === 7 ? 30 : 0.5));
    deck = reviewed(reviews, losses, step);
  }
  const counts = countBy(seen, String);
  expect(Object.keys(counts)).toHaveLength(50);
  expect(counts[7]).toBeGreaterThan(5 * counts[8]);
});

test("a phase's cost stays level as periods pile up, and it learns", async () => {
  const phases = [{ periods: "all", method: "study", rank: 4, learningRate: 1e-2, epochs: 4, kl: { most: 2 } }];
  const chain = documentsRecipe({ years: range(2015, 2020), phases, evaluate: { maxNewTokens: 3, controls: [] } });
  const { trained } = await finishRun(chain);
  const [first, ...later] = trained.map((phase) => lines(chain.out, "phases", phase, "steps.jsonl"));
  const reviewsIn = (steps) => sumBy(steps, ({ counts }) => counts.reviews);
  expect(reviewsIn(first)).toBe(0);
  expect(uniq(later.map(reviewsIn))).toEqual([20]);
  expect(later.at(-1).at(-1).loss).toBeLessThan(first[0].loss);
});

test("the sparse layer set trains whole down projections, and no adapter", async () => {
  const phases = [{ period: 2018, method: "study", train: "sparse", epochs: 1, kl: null }];
  const chain = documentsRecipe({ phases });
  const { result } = await finishRun(chain);
  const { setup } = json(chain.out, "phases/2018-study/phase.json").identity;
  expect(setup).toMatchObject({ lora: null, tensors: ["model.layers.0.mlp.down_proj.weight"] });
  expect(result.gain.phases[0].conversion.meanUpdate).toBeGreaterThan(0);
});

test("a phase that is stopped among its reviews resumes to the same weights", async () => {
  const phases = [{ periods: "all", method: "study", rank: 2, epochs: 4, kl: { most: 2 } }];
  const unbroken = documentsRecipe({ phases });
  const broken = { ...unbroken, out: `${unbroken.out}-broken` };
  await finishRun(unbroken);
  const stopped = await followRun(broken, { wrap: beforeCall("forwardBackward", 9, (stop) => stop()) });
  expect(stopped.steps.at(-1)).toMatchObject({ phase: "2019-study", step: 4 });
  expect((await finishRun(broken)).steps[0].step).toBe(5);
  const digestOf = ({ out }) => json(out, "phases/2019-study/phase.json").digest;
  expect(digestOf(broken)).toBe(digestOf(unbroken));
});
