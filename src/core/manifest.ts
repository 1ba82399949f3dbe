// What a folder of prepared JSONL holds.
import { join } from "node:path";
import { group } from "d3-array";
import { sum } from "es-toolkit";
import { writeDurably } from "../support/durable.js";
import { digest, type FileHashes, hashFiles } from "../support/hash.js";
import type { Job } from "../support/job.js";
import { jsonLinesText, jsonText } from "../support/json.js";
import type { Dropped } from "../tasks/filings/collect.js";
import type { Scoring } from "../tasks/scorer.js";
import type { ChatLine, CorpusLine } from "./rows.js";

export const MANIFEST_FILE = "manifest.json";

/**
 * `train`, `eval`, `forward` and `online` are chat JSONL. The last two are a period's training rows as questions, for a
 * state that came before them and for one that learns them as it goes. The others are plain text: a period's training filings, those of the chain's periods so far,
 * and its held-out filings.
 */
export type FileKind = "train" | "eval" | "forward" | "online" | "corpus" | "cumulative" | "eval-corpus";

export function fileName(period: string, kind: FileKind): string {
  return `${period}/${kind}.jsonl`;
}

export interface Line {
  value: ChatLine | CorpusLine;
  /** Stands for what a model is given of it. */
  content: string;
  /** How many of a batch's places it takes: one for a chat, and one for each row of a text. */
  rows: number;
  rowLengths: number[];
  shortened: boolean;
}

export interface FileSummary {
  /** Or a stage's lines. */
  filings: number;
  /** Null for a stage. */
  upShare: number | null;
  /** Filings whose text was cut to fit. */
  shortened: number;
  rows: number;
  tokens: number;
  longestRow: number;
  /** A hash of just what a model is given, so that a refreshed return changes nothing that depends on it. */
  content: string;
  /** A hash of the dates that order online learning. */
  dates?: string;
}

export function summarise(lines: Omit<Line, "value">[]): Omit<FileSummary, "filings" | "upShare"> {
  const lengths = lines.flatMap((line) => line.rowLengths);
  return {
    shortened: lines.filter((line) => line.shortened).length,
    rows: sum(lines.map((line) => line.rows)),
    tokens: sum(lengths),
    longestRow: lengths.reduce((longest, length) => Math.max(longest, length), 0),
    content: digest(lines.map((line) => line.content)),
  };
}

export interface Manifest {
  formatVersion: 1;
  read: number;
  labelledBy: { prices: number; filing: number };
  /** Counts by reason. dropped.jsonl names each filing. */
  dropped: Record<string, number>;
  /** Files and rows that `data.skipBad` passed over. dropped.jsonl names these too. */
  skipped: number;
  /** The Hub data sets read, as OWNER/NAME@COMMIT. */
  datasets: string[];
  /** For each period in use, the filings that `data.train` and `data.eval` left out. */
  overCap: Record<string, { train: number; eval: number }>;
  maxTokens: number;
  files: Record<string, FileSummary>;
  /** For each period, stage and probe. */
  scoring: Record<string, Scoring>;
  sha256: FileHashes;
}

export function summaryOf(manifest: Manifest, file: string): FileSummary {
  const summary = manifest.files[file];
  if (!summary) throw new Error(`${file} was not prepared.`);
  return summary;
}

export function scoringOf(manifest: Manifest, period: string): Scoring {
  const scoring = manifest.scoring[period];
  if (!scoring) throw new Error(`${period} was not prepared.`);
  return scoring;
}

/** What one source of rows adds to a manifest. */
export interface Written
  extends Pick<Manifest, "read" | "files" | "scoring">,
    Partial<Pick<Manifest, "labelledBy" | "datasets" | "overCap">> {
  dropped: Dropped[];
  skipped?: Dropped[];
}

export async function writeManifest(folder: string, parts: Written[], maxTokens: number, job: Job): Promise<Manifest> {
  const [dropped, skipped] = [parts.flatMap((part) => part.dropped), parts.flatMap((part) => part.skipped ?? [])];
  const merged = (key: "files" | "scoring" | "overCap" | "labelledBy") =>
    Object.assign({}, ...parts.map((part) => part[key]));
  await writeDurably(join(folder, "dropped.jsonl"), jsonLinesText([...dropped, ...skipped]));
  const manifest: Manifest = {
    formatVersion: 1,
    read: sum(parts.map((part) => part.read)),
    labelledBy: { prices: 0, filing: 0, ...merged("labelledBy") },
    dropped: Object.fromEntries([...group(dropped, ({ reason }) => reason)].map(([why, all]) => [why, all.length])),
    skipped: skipped.length,
    datasets: parts.flatMap((part) => part.datasets ?? []),
    overCap: merged("overCap"),
    maxTokens,
    files: merged("files"),
    scoring: merged("scoring"),
    sha256: await hashFiles(folder, job, Object.keys(merged("files"))),
  };
  await writeDurably(join(folder, MANIFEST_FILE), jsonText(manifest));
  return manifest;
}
