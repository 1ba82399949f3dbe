import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import type { Plan } from "../recipe/plan.js";
import type { RunFolder } from "../store/run-folder.js";
import { jsonText, remove, writeDurably, writeIfChanged } from "../support/durable.js";
import { ifMissing } from "../support/errors.js";
import { gainCsv } from "./csv.js";
import { type Gain, readGain } from "./gain.js";
import { writeGainEvents } from "./tensorboard.js";

/** Brings gain.json, gain.csv and gain.svg up to date with the predictions. */
export async function writeReport(folder: RunFolder, plan: Plan): Promise<Gain> {
  const gain = await readGain(folder, plan);
  const text = jsonText(gain);
  await writeIfChanged(folder.gain.csv, gainCsv(gain));
  // Loading Vega takes about a second, which a resume with nothing new needn't pay.
  if ((await readFile(folder.gain.json, "utf8").catch(ifMissing)) !== text || !existsSync(folder.gain.svg)) {
    await writeDurably(folder.gain.svg, await (await import("./chart.js")).gainSvg(gain));
    await writeGainEvents(folder.gain.events, gain);
    await writeDurably(folder.gain.json, text);
  }
  return gain;
}

/** Takes away the named phases' results and the report on them. The stored answers that they came from stay. */
export async function withdrawResults(folder: RunFolder, phases: string[]): Promise<void> {
  const results = phases.flatMap((name) => [folder.predictions(name), folder.lossByPosition(name)]);
  for (const path of [...Object.values(folder.gain), ...results]) await remove(path);
}
