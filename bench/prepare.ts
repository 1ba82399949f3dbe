// npm run bench:prepare -- [--gigabytes 2] [--model OWNER/NAME] [--set key.path=value]…
// Prepares a generated data set and one a tenth of its size, each with an empty cache and then again.
import { mkdir, readFile, writeFile } from "node:fs/promises";
import { availableParallelism, cpus } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { execa } from "execa";
import { withScratchFolder } from "../src/support/files/scratch.js";
import { at } from "../src/support/lists.js";
import { packageFolder } from "../src/support/places.js";
import { bytes, count, table } from "../src/support/words.js";
import { writeDataSet, YEARS } from "./large-data-set.js";

const REPORT_PEAK = `data:text/javascript,import { isMainThread } from "node:worker_threads";
  if (isMainThread) process.on("exit", () => console.log(process.resourceUsage().maxRSS * 1024))`;

const { values: options } = parseArgs({
  options: {
    gigabytes: { type: "string", default: "2" },
    model: { type: "string", default: "HuggingFaceTB/SmolLM2-135M-Instruct" },
    set: { type: "string", multiple: true, default: [] },
  },
});

interface Measured {
  size: number;
  filings: number;
  cold: { seconds: number; peak: number };
  warm: { seconds: number; peak: number };
}

async function measure(folder: string, size: number): Promise<Measured> {
  await mkdir(join(folder, "data"));
  await writeDataSet(join(folder, "data"), size);
  // No caps, so that every filing is labelled, cut to its tokens and written.
  const recipe = {
    model: options.model,
    data: { filings: "data", maxTokens: 1024 },
    phases: [{ periods: YEARS, method: "lora" }],
  };
  await writeFile(join(folder, "recipe.json"), JSON.stringify(recipe));
  const command = [join(packageFolder, "dist/cli/main.js"), "prepare", "recipe.json", "--out", "out"];
  async function prepare(): Promise<Measured["cold"]> {
    const args = ["--import", REPORT_PEAK, ...command, ...options.set.flatMap((change) => ["--set", change])];
    const { stdout, durationMs } = await execa(process.execPath, args, {
      cwd: folder,
      env: { GAINCHAIN_CACHE: "cache" },
    });
    return { seconds: durationMs / 1000, peak: Number(stdout.split("\n").at(-1)) };
  }
  const cold = await prepare();
  const warm = await prepare();
  return { size, cold, warm, filings: JSON.parse(await readFile(join(folder, "out/manifest.json"), "utf8")).read };
}

const results: Measured[] = [];
for (const share of [0.1, 1]) {
  results.push(await withScratchFolder((folder) => measure(folder, share * Number(options.gigabytes) * 1e9)));
}
const rows = results.map(({ size, filings, cold, warm }) => [
  bytes(size),
  count(filings),
  ...[cold, warm].flatMap(({ seconds, peak }) => [seconds.toFixed(1), bytes(peak)]),
]);
console.log(`On ${availableParallelism()} cores of ${cpus()[0]?.model}\n`);
console.log(table([["data set", "filings", "seconds", "peak memory", "cached: seconds", "peak memory"], ...rows]));
console.log(
  `\nTen times the data took ${(at(results, 1).cold.seconds / at(results, 0).cold.seconds).toFixed(1)} times as long.`,
);
