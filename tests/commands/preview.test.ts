// Seeing before spending: the recipe that init fits, and the row that plan shows.
import { join } from "node:path";
import { range } from "es-toolkit";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { planText } from "../../src/cli/plan-text.js";
import { plan, resultOf, run } from "../../src/index.js";
import { gainchain } from "../helpers/command.js";
import { finish } from "../helpers/engine.js";
import { fingerprint, scratch, text, writeLines } from "../helpers/files.js";
import { tinyModel } from "../helpers/tiny-model.js";
import { lora, tinyFilings, tinyRecipe, ttt } from "../helpers/tiny-recipe.js";

const unlabelled = (filings) => filings.map(({ return: _, ...filing }) => filing);

test.each([
  ["returns", tinyFilings(), { target: "direction", period: "year" }],
  ["no labels", unlabelled(tinyFilings()), { target: "text", corpusText: "excerpt" }],
  [
    "labels of their own",
    unlabelled(tinyFilings()).map((own, place) => ({ ...own, label: place % 2 ? "bank" : "mine" })),
    { target: "column" },
  ],
  [
    "one year of 10-Qs",
    unlabelled(tinyFilings([2015], 48)).map((own, place) => ({
      ...own,
      form: "10-Q",
      filingDate: `2015-${["02", "05", "08"][place % 3]}-10`,
    })),
    { period: "quarter", forms: ["10-Q"] },
  ],
])("for filings with %s, init writes a recipe that can be planned", async (_, filings, data) => {
  const cwd = scratch();
  writeLines(join(cwd, "my data", "all.jsonl"), filings);
  expect(await gainchain(["init", "recipes/mine.yaml", "--filings", "my data"], { cwd })).toMatchObject({
    exitCode: 0,
  });
  const file = join(cwd, "recipes", "mine.yaml");
  expect(parse(text(file)).data).toMatchObject({ filings: "../my data", ...data });
  const { phases, power } = await resultOf(plan(file, { set: [`model=${tinyModel()}`, "data.maxTokens=500"] }));
  expect(Math.min(phases.length, power.verdict.rows)).toBeGreaterThan(1);
});

test("init says why too few filings can't make a chain", async () => {
  const cwd = scratch();
  writeLines(join(cwd, "all.jsonl"), tinyFilings([2015], 2));
  expect(await gainchain(["init", "--filings", "all.jsonl"], { cwd })).toMatchObject({
    exitCode: 2,
    stderr: expect.stringContaining("needs two periods"),
  });
});

test("plan shows a row as the model gets it, with its loss marked, and how much text is cut off", async () => {
  const filings = tinyFilings().map((filing) => ({ ...filing, text: `\x1b[2J${range(99).join(" ")}`.slice(0, 200) }));
  const { file } = tinyRecipe({
    filings,
    data: { maxChars: 50, allowOverlap: true },
    phases: [lora(2015), ttt(2016), { period: 2017, method: "grpo" }],
  });
  const shown = (options) => resultOf(plan(file, options));
  const preview = await shown({ row: 2 });
  expect(preview.row).toMatchObject({
    phase: "2015-lora",
    caveats: [],
    parts: [{ carriesLoss: false }, { carriesLoss: true }],
  });
  expect(preview.row.parts[0].text).toContain(`${filings[0].text.slice(0, 50)}<|im_end|>`);
  expect(preview.data.files["2015/train.jsonl"].longestRow).toBeGreaterThanOrEqual(preview.row.tokens);
  expect(planText(preview)).toMatch(/text cut off.* 75% .*\\x1b\[2J.*assistant\n⟦(up|down)<\|im_end\|>⟧$/s);
  const { row } = await shown({ phase: "2016-ttt" });
  expect(row.lossTokens).toBe(row.tokens - 1);
  expect((await shown({ phase: "2017-grpo" })).row.caveats).toEqual([expect.stringContaining("decides for itself")]);
  await expect(shown({ row: 999 })).rejects.toThrow(/has rows 1 to \d+/);
  await expect(shown({ phase: "2015" })).rejects.toThrow(/The phases are 2015-lora/);
});

test("plan names the finished phases that a changed recipe would replace, and changes nothing", async () => {
  const { file, out } = tinyRecipe({ phases: [lora(2015), lora(2016)] });
  await finish((options) => run(file, { ...options, out }));
  const before = fingerprint(out);
  expect((await resultOf(plan(file, { out }))).replacements).toEqual([]);
  const { replacements, warnings } = await resultOf(plan(file, { out, set: ["phases.1.rank=3"] }));
  expect(replacements).toEqual([
    { phase: "2016-lora", changes: [expect.stringMatching(/^rank was \d+ and is now 3$/)] },
  ]);
  expect(warnings.join()).toContain("would replace 1 finished phase");
  expect(fingerprint(out)).toEqual(before);
});
