import { sum } from "es-toolkit";
import { type FileKind, type FileSummary, fileName, type Line, summarise } from "../../core/manifest.js";
import { type ManifestPart, writePrepared } from "../../store/prepared.js";
import { jsonLinesText } from "../../support/json.js";
import { asText, type Shape, textLine } from "./lines.js";
import type { Stage } from "./stage.js";

/** Writes each stage's held-out rows, the other files that `wanted` names, and the sets of anchors. */
export async function writeStages(
  folder: string,
  stages: Stage[],
  anchors: Record<string, Line[]>,
  wanted: { period: string; kind: FileKind }[],
  { lossDocuments, ...shape }: Shape & { lossDocuments: number },
): Promise<ManifestPart> {
  const files: Record<string, FileSummary> = {};
  async function write(name: string, lines: Line[], overrides?: Partial<FileSummary>): Promise<void> {
    await writePrepared(folder, name, jsonLinesText(lines.map(({ value }) => value)));
    files[name] = { filings: lines.length, ...summarise(lines), ...overrides };
  }
  async function corpus(entries: Stage["train"]): Promise<Line[]> {
    const lines: Line[] = [];
    for (const { row } of entries) lines.push(await textLine(asText(row), undefined, shape));
    return lines;
  }
  for (const [position, stage] of stages.entries()) {
    const soFar = stages.slice(0, position + 1).filter(({ name }) => wanted.some(({ period }) => period === name));
    const chats = async (side: "train" | "validation" | "eval"): Promise<Line[]> =>
      stage.cases?.[side] ?? stage[side].flatMap(({ lines }) => lines);
    // An episode's tokens aren't known until it is played, but their limit is.
    const longest = stage.scoring.environment && { longestRow: stage.scoring.environment.rules.historyTokens };
    const makers: Partial<Record<FileKind, () => Promise<Line[]>>> = {
      train: () => chats("train"),
      // A text that is answered online is one question, however many rows it is learned in.
      online: async () => (await chats("train")).map((line) => ({ ...line, rows: 1 })),
      validation: () => chats("validation"),
      eval: () => chats("eval"),
      corpus: () => corpus(stage.train),
      cumulative: () => corpus(soFar.flatMap(({ train }) => train)),
      "eval-corpus": () => corpus(stage.eval.slice(0, lossDocuments)),
    };
    const kinds = wanted.flatMap(({ period, kind }) => (period === stage.name ? kind : []));
    const parts = soFar.map(({ name, train }) => ({ period: name, lines: train.length }));
    for (const kind of new Set<FileKind>(["eval", ...kinds])) {
      const overrides = { ...longest, ...(kind === "cumulative" && { parts }) };
      await write(fileName(stage.name, kind), (await makers[kind]?.()) ?? [], overrides);
    }
  }
  for (const [set, lines] of Object.entries(anchors)) await write(fileName(set, "anchors"), lines);
  return {
    read: sum(stages.map(({ read }) => read)),
    dropped: stages.flatMap(({ dropped }) => dropped),
    files,
    scoring: Object.fromEntries(stages.map(({ name, scoring }) => [name, scoring])),
  };
}
