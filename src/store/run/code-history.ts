// imports.json: what a run has learned of the files that its user's code needs.

import { existsSync } from "node:fs";
import { stat } from "node:fs/promises";
import { join } from "node:path";
import pLimit from "p-limit";
import { MANIFEST_FILE } from "../../core/manifest.js";
import { type ChainPlan, isTrained } from "../../core/plan.js";
import { readJson } from "../../support/files/text-files.js";
import { jsonText } from "../../support/json.js";
import type { CodeHistory, CodeVersion } from "../../support/user-code/code.js";
import { RunCodeHistory } from "../../support/user-code/module.js";
import { readRunRecord } from "./records.js";
import type { RunFolder } from "./run-folder.js";
import { sweepAbove } from "./sweep.js";

/** By digest, the time of the earliest file that the run wrote with that code. */
async function timesOfUse(folder: RunFolder, plan: ChainPlan): Promise<Map<string, number>> {
  const times = new Map<string, number>();
  async function note(digest: string | undefined, file: string): Promise<void> {
    const stats = digest && (await stat(file).catch(() => undefined));
    if (stats) times.set(digest, Math.min(stats.mtimeMs, times.get(digest) ?? Infinity));
  }
  const manifest = join(folder.jsonl, MANIFEST_FILE);
  for (const { module, environment } of Object.values(plan.data.scoring ?? {})) {
    const source = environment?.source;
    const ofEnvironment = source && ("module" in source ? source.module.sha256 : (source.code ?? source.app));
    await note(module?.sha256 ?? ofEnvironment, existsSync(manifest) ? manifest : folder.record);
  }
  for (const { name, training } of plan.phases.filter(isTrained)) {
    const { steps } = folder.training(name);
    await note(training.module?.sha256, existsSync(steps) ? steps : folder.record);
  }
  return times;
}

/** A sweep's new run starts from a sibling's history, since the runs share answers and are compared. */
async function plannedRun(folder: RunFolder): Promise<{ run: RunFolder; plan: ChainPlan } | undefined> {
  const sweep = await sweepAbove(folder);
  for (const run of [folder, ...(sweep?.record.runs.map((member) => sweep.folder.run(member)) ?? [])]) {
    // Whoever opens the folder says what is wrong with it.
    const plan = (await readRunRecord(run).catch(() => undefined))?.plan;
    if (plan) return { run, plan };
  }
  return undefined;
}

export async function readCodeHistory(folder: RunFolder): Promise<CodeHistory> {
  const planned = await plannedRun(folder);
  const { imports, ledger } = planned?.run ?? folder;
  const isStored = existsSync(imports) && (await ledger.owns(imports));
  const versions = isStored ? ((await readJson(imports)) as CodeVersion[]) : [];
  return new RunCodeHistory(versions, planned && (await timesOfUse(planned.run, planned.plan)));
}

/** Writes imports.json now, and whenever the history grows. */
export async function keepCodeHistory({ imports, ledger }: RunFolder, history: CodeHistory | undefined): Promise<void> {
  if (!history) return;
  const serialised = pLimit(1);
  history.save = () => serialised(() => ledger.write(imports, jsonText(history.versions)));
  if (history.versions.length > 0) await history.save();
}
