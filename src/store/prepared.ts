// Prepared JSONL: a run's jsonl/, or the folder that `prepare` writes.

import { existsSync } from "node:fs";
import { join } from "node:path";
import { countBy, sum } from "es-toolkit";
import { type Dropped, MANIFEST_FILE, type Manifest } from "../core/manifest.js";
import type { ChainPlan } from "../core/plan.js";
import { manifestFile } from "../core/up-fields.js";
import { writeDurably } from "../support/files/durable.js";
import { findDamage, hashFiles } from "../support/files/hash.js";
import type { Job } from "../support/job.js";
import { jsonLinesText, jsonText } from "../support/json.js";
import { type Ledger, outputFolder } from "./ownership/ledger.js";
import type { RunFolder } from "./run/run-folder.js";

/** What one source of rows adds to a manifest. */
export interface ManifestPart
  extends Pick<Manifest, "read" | "files" | "scoring">,
    Partial<Pick<Manifest, "labelledBy" | "datasets" | "overCap" | "prompt" | "outdated">> {
  dropped: Dropped[];
  skipped?: Dropped[];
}

export async function writeManifest(
  folder: string,
  parts: ManifestPart[],
  maxTokens: number,
  job: Job,
): Promise<Manifest> {
  const dropped = parts.flatMap((part) => part.dropped);
  const skipped = parts.flatMap((part) => part.skipped ?? []);
  const merged = (key: "files" | "scoring" | "overCap" | "labelledBy" | "outdated") =>
    Object.assign({}, ...parts.map((part) => part[key]));
  await writeDurably(join(folder, "dropped.jsonl"), jsonLinesText([...dropped, ...skipped]));
  const manifest: Manifest = {
    formatVersion: 1,
    read: sum(parts.map((part) => part.read)),
    labelledBy: { prices: 0, filing: 0, ...merged("labelledBy") },
    dropped: countBy(dropped, ({ reason }) => reason),
    skipped: skipped.length,
    datasets: parts.flatMap((part) => part.datasets ?? []),
    overCap: merged("overCap"),
    maxTokens,
    files: merged("files"),
    scoring: merged("scoring"),
    prompt: parts.find((part) => part.prompt)?.prompt,
    ...(Object.keys(merged("outdated")).length > 0 && { outdated: merged("outdated") }),
    sha256: await hashFiles(folder, job, Object.keys(merged("files"))),
  };
  await writeDurably(join(folder, MANIFEST_FILE), jsonText(manifestFile(manifest)));
  return manifest;
}

export function writePrepared(folder: string, file: string, lines: string | AsyncIterable<string>): Promise<void> {
  return writeDurably(join(folder, file), lines);
}

export async function damageToData(folder: RunFolder, plan: ChainPlan, job: Job): Promise<string | undefined> {
  return existsSync(folder.jsonl) ? findDamage(folder.jsonl, plan.data.sha256, job) : `${folder.jsonl} is missing`;
}

export function preparedFolder(path: string): Promise<Ledger> {
  return outputFolder(path, "prepared", "prepared JSONL");
}
