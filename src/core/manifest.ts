// What a folder of prepared JSONL holds.
import { basename } from "node:path";
import { sum } from "es-toolkit";
import { MARGINS } from "../gain/gate.js";
import type { ByLabel } from "../gain/labels.js";
import { digest, type FileHashes } from "../support/files/hash.js";
import type { ChatLine, TextLine } from "./rows.js";
import type { Scoring } from "./scoring.js";

export const MANIFEST_FILE = "manifest.json";

/**
 * The first six are chat JSONL. `forward` and `online` are a period's training rows as questions, for a state that came
 * before them and for one that learns them as it goes. `anchors` are prompts with no answer, and of no period. The
 * others are plain text: a period's training filings, those of the chain's periods so far, and its held-out filings.
 * `statements` are the sentences of a period's documents that no earlier document has, and `documents` are those
 * documents whole.
 */
export type FileKind =
  | "train"
  | "validation"
  | "eval"
  | "forward"
  | "online"
  | "anchors"
  | "corpus"
  | "cumulative"
  | "eval-corpus"
  | "statements"
  | "documents";

export function fileName(period: string, kind: FileKind): string {
  return `${period}/${kind}.jsonl`;
}

export function kindOfFile(file: string): FileKind {
  return basename(file, ".jsonl") as FileKind;
}

export interface Line {
  value: ChatLine | TextLine;
  /** A hash of the part that a model is given. */
  content: string;
  /** How many of a batch's places it takes: one for a chat, and one for each row of a text. */
  rows: number;
  rowLengths: number[];
  shortened: boolean;
  characters?: Characters;
}

/** Characters of filings' text: all that `data.sections` picks, and the part that a model is given. */
export interface Characters {
  whole: number;
  kept: number;
}

export interface FileSummary {
  /** The number of filings, or of a stage's lines. */
  filings: number;
  /** How many of them are of each class, where the task counts that. */
  classCounts?: ByLabel;
  /** Filings whose text was cut to fit. */
  shortened: number;
  characters?: Characters;
  rows: number;
  tokens: number;
  longestRow: number;
  /** A hash of just what a model is given, so that a refreshed return changes nothing that depends on it. */
  content: string;
  /** A hash of the dates that order online learning. */
  dates?: string;
  /** A hash of what each row is about, where a phase of the recipe goes by that. */
  subjects?: string;
  /** A hash of the texts' copied spans. It is apart from `content`, which trainings' identities hold. */
  copied?: string;
  /** Of a cumulative corpus: the period of each run of lines, in order. */
  parts?: { period: string; lines: number }[];
}

export function summarise(lines: Omit<Line, "value">[]): Omit<FileSummary, "filings"> {
  const lengths = lines.flatMap((line) => line.rowLengths);
  const counted = lines.flatMap((line) => line.characters ?? []);
  const characters = { whole: sum(counted.map(({ whole }) => whole)), kept: sum(counted.map(({ kept }) => kept)) };
  return {
    shortened: lines.filter((line) => line.shortened).length,
    ...(counted.length > 0 && { characters }),
    rows: sum(lines.map((line) => line.rows)),
    tokens: sum(lengths),
    longestRow: lengths.reduce((longest, length) => Math.max(longest, length), 0),
    content: digest(lines.map((line) => line.content)),
  };
}

/** `periods` has the period of each line of a cumulative corpus. */
export function partsOf(periods: string[]): Required<Pick<FileSummary, "parts">> {
  const parts: { period: string; lines: number }[] = [];
  for (const period of periods) {
    const last = parts.at(-1);
    if (last?.period === period) last.lines++;
    else parts.push({ period, lines: 1 });
  }
  return { parts };
}

/** One line of dropped.jsonl. */
export interface Dropped {
  id: string | null;
  filingDate: string | null;
  reason: string;
  file: string;
  place: string | null;
}

/** The ids of rows that a correction has replaced, by the period that has them. */
export type Outdated = Record<string, string[]>;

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
  /** The prompt as it is worded for the target, where the recipe names one. */
  prompt?: { system: string; user: string };
  /** By the period that took the corrections, if any did. */
  outdated?: Record<string, Outdated>;
  sha256: FileHashes;
}

/** What the corrections up to the end of `period` have replaced. It is no longer replayed, reviewed or retrieved. */
export function outdatedBy({ outdated = {} }: Manifest, period = ""): Outdated[] {
  return Object.entries(outdated).flatMap(([corrector, rows]) => (corrector <= period ? [rows] : []));
}

/** Returns a test of whether a period's row is none of these. Each item of a filing goes with the filing. */
export function isCurrentAfter(
  outdated: Outdated[],
): (period: string, row: { id: string; filing?: string }) => boolean {
  const entries = outdated.flatMap((byPeriod) => Object.entries(byPeriod));
  const keys = new Set(entries.flatMap(([period, ids]) => ids.map((id) => `${period} ${id}`)));
  return (period, { id, filing = id }) => !keys.has(`${period} ${filing}`);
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

/** How much worse a state may be on a set before that counts as harm. */
export function marginFor({ plainText }: Scoring, by: "loss" | "reward"): number {
  return MARGINS[plainText && by === "loss" ? "text" : by];
}

/** Whether the task is to know what documents say. */
export function hasDocuments({ scoring }: Manifest): boolean {
  return Object.values(scoring).some(({ questions }) => questions);
}

/** The scoring that training and validation use, which no held-out row has shaped. */
export function trainingScoringOf(manifest: Manifest, period: string): Scoring {
  const scoring = scoringOf(manifest, period);
  return { ...scoring, ...scoring.trainingSide };
}

/** The name under which a file of anchors is prepared. No period or stage begins with an underscore. */
export function anchorSetOf(sources: string | string[]): string {
  return `_anchors-${digest([sources].flat()).slice(0, 8)}`;
}
