// Validation rows decide, held-out rows never do, and validation rows are never trained on.
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { prepare, resultOf } from "../../src/index.js";
import { comparisonTable } from "../../src/report/table.js";
import { sideOf } from "../../src/tasks/sampling.js";
import { json, lines, scratch, text, write } from "../helpers/files.js";
import { finishRun, problemsOf } from "../helpers/learning.js";
import { lora, tinyFilings, tinyRecipe, ttt } from "../helpers/tiny-recipe.js";
import { phase, phasesOf, saying, stage, validated, weightsOf } from "./helpers.js";

const data = { heldOut: 0.3, validation: 0.4 };
const filings = tinyFilings([2015, 2016, 2017], 32).map((filing, row) => ({
  ...filing,
  // Some labels become known only in the next year.
  filingDate: row % 4 === 0 ? filing.filingDate.replace("-03-", "-12-") : filing.filingDate,
  return: filing.return * (1 + row / 100),
}));
const on = (side, change) =>
  filings.map((filing) => (sideOf(filing.id, data, 42) === side ? { ...filing, ...change(filing) } : filing));
const CHANGES = {
  text: ({ id }) => ({ text: `Something else of ${id}.` }),
  labels: (filing) => ({ return: -9 * filing.return }),
};
const decisionsOf = (out) =>
  phasesOf(out).map(({ chosen, accepted, refusal, candidates, bestStep }) => ({
    chosen,
    accepted,
    refusal,
    candidates,
    bestStep,
  }));

async function outcomeOf(chain) {
  await finishRun(chain);
  return {
    weights: weightsOf(chain.out),
    decisions: decisionsOf(chain.out),
    heldOut: phasesOf(chain.out).map(({ cells }) => cells),
  };
}

describe("changing held-out rows", () => {
  const deciding = { choose: { learningRate: [0.02, 0.002] }, gate: true };
  const chains = {
    filings: (change) =>
      tinyRecipe({
        filings: change ? on("heldOut", CHANGES[change]) : filings,
        data: { ...data, target: "relative" },
        phases: [lora(2015, { ...deciding, patience: 1 }), lora(2016, { gate: true, learningRate: 3 })],
        evaluate: { walkForward: "heldOut" },
      }),
    stages(change) {
      const held = {
        text: saying("other", 4, "yes"),
        labels: saying("one-held", 4, "a far longer label than any other"),
      };
      const train = saying("one", 40, "").map((row, place) => ({ ...row, completion: ["yes", "no"][place % 2] }));
      return validated({
        stages: [stage("one", "yes", { train, scorer: "label", ...(change && { eval: held[change] }) })],
        phases: [
          phase("one", {
            ...deciding,
            gate: { require: "no-harm" },
            method: "sdft",
            steps: 2,
            batchSize: 2,
            validateBy: "reward",
          }),
          phase("one", { gate: true, learningRate: 3 }),
        ],
      });
    },
  };
  const originals = {};
  test.for(Object.keys(chains).flatMap((task) => Object.keys(CHANGES).map((change) => [task, change])))(
    "of %s, in their %s, changes no weight, no choice and no gate",
    async ([task, change]) => {
      originals[task] ??= await outcomeOf(chains[task]());
      const [original, changed] = [originals[task], await outcomeOf(chains[task](change))];
      expect(original.decisions.map(({ chosen, accepted }) => [chosen !== null, accepted])).toEqual([
        [true, true],
        [false, false],
      ]);
      expect(changed.weights).toEqual(original.weights);
      expect(changed.decisions).toEqual(original.decisions);
      expect(changed.heldOut).not.toEqual(original.heldOut);
    },
  );
});

test("validation filings are in no other file, and count in the period in which their label is known", async () => {
  const prepared = async (rows) => {
    const phases = [lora(2015, { online: true }), ttt(2016), lora(2016, { replay: 0.3 })];
    const chain = tinyRecipe({ filings: rows, data: { ...data, target: "relative", corpusLabels: "after" }, phases });
    const { folder, plan } = await resultOf(prepare(chain.file, { out: join(scratch(), "jsonl") }));
    return { folder, hashes: Object.entries(plan.data.sha256), ids: plan.phases.map(({ training }) => training.id) };
  };
  const [original, changed] = [
    await prepared(filings),
    await prepared(on("validation", (own) => ({ ...CHANGES.text(own), ...CHANGES.labels(own) }))),
  ];
  const differing = original.hashes
    .filter(([, hash], place) => hash !== changed.hashes[place][1])
    .map(([file]) => file);
  expect([differing, changed.ids]).toEqual([["2015/validation.jsonl", "2016/validation.jsonl"], original.ids]);
  const rows = lines(original.folder, "2016/validation.jsonl");
  expect(rows.filter(({ labelDate }) => !labelDate.startsWith("2016"))).toEqual([]);
  expect(rows.some(({ filingDate }) => filingDate.startsWith("2015"))).toBe(true);
});

test("a stage that is one long text has pieces of it set aside, and a repeated question stays on one side", async () => {
  const twice = [...saying("one", 24, "yes"), ...saying("one", 24, "no")];
  const chain = validated({
    stages: [
      stage("one", "yes", { train: twice }),
      { name: "book", train: "book.txt", eval: [{ text: "Another text." }] },
    ],
    files: { "book.txt": Array.from({ length: 400 }, (_, word) => `w${word}`).join(" ") },
    data: { maxTokens: 64, idConflicts: "allow" },
    phases: [phase("one"), phase("book")],
  });
  const { folder } = await resultOf(prepare(chain.file, { out: join(scratch(), "jsonl") }));
  const [train, validation] = ["train", "validation"].map((side) => [
    ...lines(folder, `one/${side}.jsonl`).map(({ messages }) => messages[0].content),
    ...lines(folder, `book/${side}.jsonl`).flatMap(({ content_split }) => content_split.trim().split(" ")),
  ]);
  expect([train.length + validation.length, validation.filter((own) => train.includes(own))]).toEqual([448, []]);
  expect(validation.filter((own) => own.startsWith("w")).length).toBeGreaterThan(40);
});

test("a probe is never a validation row or an anchor, even where overlap is allowed", async () => {
  const probes = [{ name: "probe", eval: saying("one", 24, "yes") }];
  const chain = validated({ probes, data: { allowOverlap: true }, phases: [phase("one")] });
  expect(await problemsOf(chain)).toMatch(/probes\[0\].eval has a row that is also a validation row/);
  const anchors = write(join(chain.folder, "anchors.txt"), "Something else?\r\n\r\ncase one 3?\r\n");
  expect(await problemsOf(chain, ["data.validation=null", `phases.0.kl.anchors=${anchors}`])).toMatch(
    /anchors.txt, line 3: it is also a question of probe/,
  );
});

test("a sweep is ranked on validation rows, and without any says that its winner is flattered", async () => {
  // The held-out rows have a long answer of other words, so they favour the run that learns nothing.
  const chain = validated({
    stages: [
      stage("one", "yes", {
        scorer: "loss",
        eval: saying("held", 4, "no way at all, not in 40 or 50 years, whatever it may cost"),
      }),
    ],
    phases: [phase("one", { steps: 20 })],
    sweep: { "phases.0.learningRate": { idle: 1e-9, learns: 0.03 } },
  });
  const { comparison } = (await finishRun(chain)).result;
  const [idle, learns] = comparison.entrants.map(({ common }) => common.gain);
  expect([comparison.ranking.entrants.map(({ name }) => name), idle > learns]).toEqual([["learns", "idle"], true]);
  for (const said of [comparisonTable(comparison), text(chain.out, "report.html")]) {
    expect(said).toMatch(/Ranked on \d+ validation rows, learns comes first/);
    expect(said).toContain("idle leads on the held-out rows");
    expect(said).not.toContain("flattered");
  }
  const out = join(scratch(), "run");
  await finishRun(chain, {}, { out, set: ["data.validation=null", "phases.0.steps=1"] });
  expect([json(out, "comparison.json").ranking, text(out, "report.html").includes("flattered")]).toEqual([null, true]);
});
