// Copies a run's first phases into another folder.

import { constants, existsSync } from "node:fs";
import { copyFile, link, mkdir, rename } from "node:fs/promises";
import { dirname, join, relative } from "node:path";
import { ASIDE_SUFFIX, namesIn, remove, sync } from "../../support/files/durable.js";
import { type Job, throwIfStopped } from "../../support/job.js";
import type { RunFolder } from "./run-folder.js";

/** Weights are hard-linked where possible: no run changes a file in place, and either copy can be deleted alone. */
async function copyDurably(from: string, to: string): Promise<void> {
  const aside = to + ASIDE_SUFFIX;
  await mkdir(dirname(to), { recursive: true });
  await remove(aside);
  const copy = (): Promise<void> => copyFile(from, aside, constants.COPYFILE_FICLONE);
  await (from.endsWith(".safetensors") ? link(from, aside).catch(copy) : copy());
  await sync(aside);
  await rename(aside, to);
}

/** Copies all stored answers too, so that nothing is evaluated again. Predictions are rebuilt from the answers. */
export async function copyPhases(from: RunFolder, to: RunFolder, phases: string[], job: Job): Promise<void> {
  const targetOf = (file: string): string => join(to.root, relative(from.root, file));
  const results = new Set(phases.flatMap((name) => Object.values(from.results(name))));
  const files: string[] = [];
  for (const name of phases) files.push(...(await from.ledger.files(from.training(name).root)));
  const kept = files.filter((file) => !results.has(file) && existsSync(file));
  const answers = (await namesIn(from.answers)).filter((name) => /^[0-9a-f]{32}\.json$/.test(name));
  await to.ledger.claim(...kept.map(targetOf));
  // Records last, since each says that its phase is whole.
  const inOrder = kept.toSorted((a, b) => Number(a.endsWith("phase.json")) - Number(b.endsWith("phase.json")));
  for (const file of [...answers.map((name) => join(from.answers, name)), ...inOrder]) {
    throwIfStopped(job);
    if (!existsSync(targetOf(file))) await copyDurably(file, targetOf(file));
  }
}
