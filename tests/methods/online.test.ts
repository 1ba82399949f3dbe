import { expect, test } from "vitest";
import { ChatTokenizer } from "../../src/core/chat/tokenizer.js";
import { addDays } from "../../src/tasks/filings/dates.js";
import { lines, text } from "../helpers/files.js";
import { finishRun, problemsOf, recording, scripted, stageRecipe } from "../helpers/learning.js";
import { lora, tinyFilings, tinyRecipe } from "../helpers/tiny-recipe.js";

test("each filing is answered before any label of its day or later is learned, and weights are saved once a period", async () => {
  const filings = tinyFilings([2015, 2016], 24).map((filing, index) => ({
    ...filing,
    filingDate: addDays(`${filing.id.slice(0, 4)}-01-05`, 15 * (index % 24)),
  }));
  const chain = tinyRecipe({
    filings,
    phases: [{ ...lora(undefined, { online: true, batchSize: 2, epochs: 2 }), periods: [2015, 2016] }],
  });
  const calls = [];
  const { result } = await finishRun(chain, {
    wrap: recording(calls, "sample", "forwardBackward", "beginPhase", "exportCheckpoint"),
  });
  const tokenizer = await ChatTokenizer.open(chain.recipe.model);
  const rows = [2015, 2016].flatMap((year) =>
    ["online", "train"].flatMap((kind) => lines(chain.out, `jsonl/${year}/${kind}.jsonl`)),
  );
  const [answered, learned] = [[], []];
  let isTraining = false;
  for (const { name, args } of calls) {
    if (["beginPhase", "exportCheckpoint"].includes(name)) isTraining = name === "beginPhase";
    else if (isTraining) {
      for (const { tokens } of args[0]) {
        const [, year, index] = (await tokenizer.decode([...tokens])).match(/Report (\d+)\/(\d+)/);
        const row = rows.find(({ id }) => id === `${year}-${index}`);
        if (name === "forwardBackward") learned.push(row);
        else answered.push({ ...row, knows: learned.map(({ labelDate }) => labelDate) });
      }
    }
  }
  expect(answered.filter(({ filingDate, knows }) => knows.some((date) => date >= filingDate))).toEqual([]);
  expect(answered.map(({ id }) => id)).toEqual(
    [2015, 2016].flatMap((year) => lines(chain.out, `jsonl/${year}/online.jsonl`).map(({ id }) => id)),
  );
  // No later than need be: all but an unfilled block of what was known has been learned, twice.
  const last = answered.at(-1);
  const known = new Set(rows.filter(({ labelDate }) => labelDate < last.filingDate).map(({ id }) => id));
  expect(last.knows.length).toBeGreaterThanOrEqual(2 * (known.size - 1));
  expect(calls.filter(({ name }) => name === "exportCheckpoint")).toHaveLength(2);

  const [ours, theirs] = lines(chain.out, "phases/2015-lora/online.jsonl").filter(({ id }) => id === answered[0].id);
  expect([ours.output, ours.pUp, result.gain.online.gainAt[0]]).toEqual([
    theirs.output,
    expect.closeTo(theirs.pUp, 5),
    0,
  ]);
  expect(result.gain.online.gain).toBeGreaterThan(0);
  expect(text(chain.out, "charts/gain-at-t.csv").split("\n")).toHaveLength(answered.length + 2);
});

test("on a stage, a memory grows between blocks, and gain@t shows when", async () => {
  const chain = stageRecipe({
    phases: [{ stage: "one", method: "icl", online: true, batchSize: 3 }],
    evaluate: { every: 1 },
  });
  const wrap = await scripted(chain, (prompt) => {
    const [last, ...earlier] = [...prompt.matchAll(/Case \S+ (\d+)/g)].map(([, row]) => +row).reverse();
    return earlier.length === last - (last % 3) && earlier.length > 0 ? ["yes", "no"][last % 2] : "pass";
  });
  const { result } = await finishRun(chain, { wrap });
  expect(result.gain.online.gainAt).toEqual([0, 0, 0, 1, 1, 1, 1, 1]);
  expect(result.gain.phases[0].within.map(({ step }) => step)).toEqual([0, 1, 2, 3]);
  expect(await problemsOf(chain, ["phases.1={stage: one, method: lora, online: true, steps: 2}"])).toMatch(
    /steps can't be set in an online phase.*already seen the rows of one/s,
  );
});
