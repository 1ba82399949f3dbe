// What a report says of documents, and the judge at an endpoint.
import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { range } from "es-toolkit";
import { expect, onTestFinished, test, vi } from "vitest";
import { knowledgeOf } from "../../src/gain/measures/knowledge.js";
import { READ } from "../../src/gain/verdict/protocols.js";
import { run } from "../../src/index.js";
import { knowledgePoints, knowledgeTable, knowledgeTitle } from "../../src/report/summary/knowledge.js";
import { gainTable } from "../../src/report/table.js";
import { finish } from "../helpers/engine.js";
import { json, lines, scratch, text, write, writeLines } from "../helpers/files.js";
import { mockEndpoint } from "../helpers/mock-endpoint.js";
import { phase } from "../helpers/predictions.js";
import { tinyModel } from "../helpers/tiny-model.js";

/** An arm's 40 answers, of which the first `right` are right and the last 4 unsupported. */
const answers = (arm, evalSet, right, read = 20) =>
  range(40).map((index) => ({
    arm,
    evalSet,
    id: String(index),
    label: "x",
    run: 0,
    parsed: 1,
    likelier: null,
    reward: Number(index < right),
    tokens: { read, written: 30 },
    claims: { made: 2, unsupported: index >= 36 ? ["made up"] : [] },
  }));

test("the first lines give the last state's knowledge, and claim no lead that may be noise", () => {
  const asked = (evalSet, right) => [
    ...answers("stateful", evalSet, right),
    ...answers("stateless", evalSet, 2),
    ...answers("retrieval", evalSet, 20, 300),
  ];
  const chain = {
    protocol: READ,
    controls: [{ name: "stateless" }, { name: "retrieval" }],
    timeline: ["2018", "2019", "2020"],
    phases: [
      phase("2018", { heldOut: [...asked("2018", 36), ...asked("2019", 4), ...asked("2020", 0)] }),
      phase("2019", {
        heldOut: [...asked("2018", 18), ...asked("2019", 24), ...asked("2020", 8), ...asked("probe", 40)],
      }),
    ],
  };
  const knowledge = { ...knowledgeOf(chain, {}), questions: "cues", replyWords: 64, judge: null };
  expect(knowledgeTable(knowledge).map((row) => row.map((cell) => cell.replace(/ \(\d.*/, "")))).toEqual([
    ["Right answers", "questions", "chain", "stateless", "retrieval"],
    ["2018", "40", "45%", "5%", "50%"],
    ["2019", "40", "60%", "5%", "50%"],
    ["2020 (unread)", "40", "20%", "5%", "50%"],
    ["All that it has read", "80", "53%", "5%", "50%"],
    ["Tokens read per answer", "", "20", "20", "300"],
    ["Tokens written per answer", "", "30", "30", "30"],
    ["Unsupported replies", "", "10%", "10%", "10%"],
  ]);
  expect(knowledgeTitle(knowledge)).toMatch(/53% of held-out cues, which flatter.*retrieval 50%/);
  const searched = { ...knowledge, read: [...knowledge.read, { arm: "best-sentence", right: { share: 0.6 } }] };
  expect(knowledgeTitle(searched)).toMatch(/retrieval 50% and best-sentence 60%$/);
  const said = Object.fromEntries(knowledgePoints(knowledge).map(({ topic, text }) => [topic, text]));
  expect(said.Result).toMatch(/53% \(42-63\) of 80 .* ahead of the stateless model.* can't tell it from retrieval/);
  expect(said.Unsupported).toMatch(/8 of 160 statements/);
  expect(said["Only guessed"]).toMatch(/answered 15% .* of 80 /);
});

test("a judge is asked once and leaves no key behind, and the report speaks only of documents", async () => {
  const KEY = "sk-judge-0123456789";
  vi.stubEnv("JUDGE_KEY", KEY);
  const verdicts = { lamps: "**Correct.**", ropes: "INCORRECT", kettles: `Correct would be ${KEY}` };
  const mock = await mockEndpoint((prompt) => verdicts[prompt.match(/How many (\w+)/)[1]], onTestFinished);
  const folder = scratch();
  const questions = [2018, 2019].flatMap((year) => {
    const document = `${year}-05-01-harbour.md`;
    const sales = Object.keys(verdicts).map((goods, index) => ({ goods, answer: year - 1900 + 7 * index }));
    const sentences = sales.map(({ goods, answer }) => `The shop sold ${answer} ${goods} that spring.`);
    write(join(folder, "notes", document), `# Harbour\n\n${sentences.join(" ")}\n`);
    return sales.map(({ goods, answer }) => ({ document, question: `How many ${goods} went in ${year}?`, answer }));
  });
  const file = write(join(folder, "recipe.json"), {
    model: tinyModel(),
    documents: { files: "notes", questions: writeLines(join(folder, "questions.jsonl"), questions) },
    probes: [],
    phases: [{ periods: "all", method: "lora", rank: 2 }],
    watch: { settle: 0 },
    evaluate: { maxNewTokens: 3, judge: { ...mock.endpoint, keyVariable: "JUDGE_KEY" } },
  });
  const out = join(folder, "run");
  const { result } = await finish((options) => run(file, { out, ...options }));

  const { knowledge, alerts } = json(out, "gain.json");
  expect(knowledge.read[0]).toMatchObject({ arm: "stateful", questions: 6, tokens: { written: 3 } });
  expect(knowledge.read[0].right.share).toBeCloseTo(1 / 3);
  expect(knowledge.read[0].tokens.read).toBeGreaterThan(5);
  expect(knowledge.guessed[0].questions).toBe(3);
  expect(knowledge.learning.tokens).toBeGreaterThanOrEqual(knowledge.learning.documentTokens / 2);
  expect(alerts.join()).toMatch(/verdicts of the judge's .* can't be parsed/);
  expect(lines(out, "phases", "2019-lora", "predictions.jsonl").every(({ claims }) => claims)).toBe(true);

  const shown = [
    gainTable(result.gain, result.summary),
    text(out, "report.html"),
    text(out, "charts", "predictions.csv"),
  ];
  for (const part of shown) {
    expect(part).not.toMatch(/stock|filing|ticker|price[sd]|pUp|\bup\b.*\bdown\b|stage|balanced|commonest/i);
  }
  expect(shown[0]).toMatch(/for each of the documents' \d+ tokens/);
  expect(shown[1]).toContain("How many lamps went in 2018?");

  const prompts = mock.requests.map(({ prompt }) => prompt);
  expect(new Set(prompts).size).toBe(prompts.length);
  expect(mock.requests[0].authorization).toBe(`Bearer ${KEY}`);
  await finish((options) => run(file, { out, ...options }));
  expect(mock.requests).toHaveLength(prompts.length);
  const stored = readdirSync(out, { recursive: true }).filter((path) => statSync(join(out, path)).isFile());
  expect(stored.filter((path) => text(out, path).includes(KEY))).toEqual([]);
});
