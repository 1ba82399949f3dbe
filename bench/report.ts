// npm run bench:report: how long the report of a long chain takes to build. Its answers are drawn at random, so no model runs.

import { mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { range } from "es-toolkit";
import { execa } from "execa";
import type { Prediction } from "../src/gain/prediction.js";
import { plan, resultOf } from "../src/index.js";
import { controllerVersions, writeRunRecord } from "../src/store/run/records.js";
import { FORMAT_VERSION, RunFolder } from "../src/store/run/run-folder.js";
import { withScratchFolder } from "../src/support/files/scratch.js";
import { jsonLinesText } from "../src/support/json.js";
import { packageFolder } from "../src/support/places.js";
import { draw } from "../src/support/random.js";
import { table } from "../src/support/words.js";

const ROWS = { filed: 60, heldOut: 10, unseen: 30, steps: 20 };

const { values } = parseArgs({ options: { keep: { type: "string" } } });

function monthOf(place: number): string {
  return `${2010 + Math.floor(place / 12)}-${String(1 + (place % 12)).padStart(2, "0")}`;
}

function answers(phase: string, evalSet: string, rows: number): Prediction[] {
  return (["stateful", "stateless"] as const).flatMap((arm) =>
    range(rows).map((row) => {
      const label = row % 2 === 0 ? "up" : "down";
      const isRight = arm === "stateful" ? draw(phase, evalSet, row) < 0.7 : draw(evalSet, row) < 0.5;
      const answer = isRight === (label === "up") ? "up" : "down";
      const chance = answer === "up" ? 0.7 : 0.3;
      const filing = {
        cik: String(row),
        company: `Company ${row}`,
        filingDate: `${evalSet}-15`,
        return: null,
        trade: null,
      };
      const said = {
        output: answer,
        answer,
        parsed: 1,
        likelier: answer,
        probabilities: { up: chance, down: 1 - chance },
        pLabel: 1,
      };
      return { id: `${evalSet}-${row}`, ...filing, evalSet, arm, label, ...said, reward: Number(isRight) };
    }),
  );
}

async function writeRun(root: string, length: number): Promise<RunFolder> {
  const months = range(length).map(monthOf);
  const filings = join(root, "filings.jsonl");
  const all = months.flatMap((month) =>
    range(ROWS.filed).map((row) => ({
      id: `${month}-${row}`,
      filingDate: `${month}-01`,
      text: "Sales.",
      return: (row % 2) - 0.5,
    })),
  );
  await mkdir(root, { recursive: true });
  await writeFile(filings, jsonLinesText(all));
  const preview = await resultOf(
    plan({
      model: join(packageFolder, "tests", "vectors", "qwen3-ttt"),
      data: { filings, period: "month", horizon: 1, maxTokens: 128 },
      prompt: { system: "", user: "{text}" },
      phases: [{ periods: months, method: "lora" }],
    }),
  );
  const folder = new RunFolder(join(root, "run"));
  await writeRunRecord(folder, {
    formatVersion: FORMAT_VERSION,
    recipe: preview.recipe,
    keptDefaults: {},
    plan: preview,
    versions: controllerVersions(),
    hardware: null,
  });
  for (const [place, { name }] of preview.phases.entries()) {
    const results = folder.results(name);
    const training = folder.training(name);
    const next = months[place + 1];
    const steps = range(ROWS.steps).map((step) => ({
      step: step + 1,
      loss: draw(name, step),
      tokens: 100,
      seconds: 1,
    }));
    await mkdir(join(results.predictions, ".."), { recursive: true });
    await writeFile(results.predictions, jsonLinesText(months.flatMap((month) => answers(name, month, ROWS.heldOut))));
    await writeFile(results.walkForward, jsonLinesText(next ? answers(name, next, ROWS.unseen) : []));
    await writeFile(training.steps, jsonLinesText(steps));
  }
  return folder;
}

await withScratchFolder(async (scratch) => {
  const rows = [["periods", "held-out answers", "seconds"]];
  for (const length of [15, 30, 60]) {
    const { root } = await writeRun(join(values.keep ?? scratch, String(length)), length);
    const { durationMs } = await execa(process.execPath, [
      join(packageFolder, "dist", "cli", "main.js"),
      "report",
      root,
    ]);
    rows.push([String(length), String(2 * length ** 2 * ROWS.heldOut), (durationMs / 1000).toFixed(1)]);
  }
  console.log(table(rows));
});
