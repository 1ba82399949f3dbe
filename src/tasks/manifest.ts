// What a folder of prepared JSONL holds.
import type { FileHashes } from "../support/hash.js";

export const MANIFEST_FILE = "manifest.json";

/**
 * `train`, `eval` and `forward` are chat JSONL, the last being a period's training filings as questions for a state
 * that came before them. The others are plain text: a period's training filings, those of the chain's periods so far,
 * and its held-out filings.
 */
export type FileKind = "train" | "eval" | "forward" | "corpus" | "cumulative" | "eval-corpus";

export function fileName(period: string, kind: FileKind): string {
  return `${period}/${kind}.jsonl`;
}

export interface FileSummary {
  filings: number;
  upShare: number;
  /** Filings whose text was cut to fit. */
  shortened: number;
  rows: number;
  tokens: number;
  longestRow: number;
  /** A hash of just what a model is given, so that a refreshed return changes nothing that depends on it. */
  content: string;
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
  sha256: FileHashes;
}

export function summaryOf(manifest: Manifest, file: string): FileSummary {
  const summary = manifest.files[file];
  if (!summary) throw new Error(`${file} was not prepared.`);
  return summary;
}
