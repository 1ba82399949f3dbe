import { join } from "node:path";
import { chunk, omit, pick, sum } from "es-toolkit";
import type { Span } from "../../../core/chat/tokenizer.js";
import {
  type FileKind,
  type FileSummary,
  fileName,
  type Line,
  type Manifest,
  summarise,
} from "../../../core/manifest.js";
import { subjectOf } from "../../../gain/filing-columns.js";
import { countsByLabel } from "../../../gain/labels.js";
import { migrateSummary } from "../../../store/migrations.js";
import { type ManifestPart, writePrepared } from "../../../store/prepared.js";
import { makeOnce } from "../../../store/shared.js";
import { digest } from "../../../support/files/hash.js";
import { type Job, meter, throwIfStopped } from "../../../support/job.js";
import { jsonLinesText } from "../../../support/json.js";
import type { Collection, UsableFiling } from "./collect.js";
import type { LineMaker } from "./lines.js";
import type { PeriodSplit } from "./period-split.js";

/** The tokenizer works on Node's thread pool, which has this many threads. */
const CONCURRENCY = 4;

export interface FileRequest {
  period: string;
  kind: FileKind;
  examples: UsableFiling[];
  /** Gives a corpus's lines their filings' companies and dates. */
  dated?: true;
  parts?: FileSummary["parts"];
  /** For texts that are scored on what is new in them. */
  copiedIn?(example: UsableFiling): Span[];
}

function copiedHash({ examples, copiedIn }: FileRequest): Pick<FileSummary, "copied"> {
  return copiedIn ? { copied: digest(examples.map((example) => digest(copiedIn(example)))) } : {};
}

async function linesFor(maker: LineMaker, request: FileRequest, example: UsableFiling): Promise<Line[]> {
  const { period, kind, dated, copiedIn } = request;
  if (!["train", "validation", "eval", "forward", "online"].includes(kind)) {
    const line = await maker.corpus(example, kind === "eval-corpus" ? undefined : period);
    const facts = dated && pick(example, ["id", "cik", "ticker", "company", "filingDate"]);
    return [{ ...line, value: { ...facts, ...line.value } }];
  }
  // A validation row's answer is read too, for its loss.
  const hasAnswer = kind === "train" || kind === "validation";
  if (maker.scoring.labels) return maker.chats(example, hasAnswer);
  const line = await maker.text(example, kind === "train");
  return [copiedIn ? { ...line, value: { ...line.value, copied: copiedIn(example) } } : line];
}

async function writeFile(
  folder: string,
  request: FileRequest,
  maker: LineMaker,
  onFiling: () => void,
): Promise<FileSummary> {
  const { examples } = request;
  const lineStats: Omit<Line, "value">[] = [];
  async function* chunks(): AsyncGenerator<string> {
    for (const batch of chunk(examples, CONCURRENCY)) {
      for (const lines of await Promise.all(batch.map((example) => linesFor(maker, request, example)))) {
        lineStats.push(...lines.map(({ value: _, ...line }) => line));
        onFiling();
        yield jsonLinesText(lines.map(({ value }) => value));
      }
    }
  }
  await writePrepared(folder, fileName(request.period, request.kind), chunks());
  const { labels } = maker.scoring;
  const exampleLabels = examples.map(({ label }) => label);
  const classCounts = labels && countsByLabel(labels, exampleLabels);
  return {
    filings: examples.length,
    ...(classCounts && { classCounts }),
    ...summarise(lineStats),
    dates: digest(examples.map(({ filingDate, labelDate }) => [filingDate, labelDate])),
    ...(request.dated && { subjects: digest(examples.map(subjectOf)) }),
  };
}

export async function writeJsonl(
  folder: string,
  requests: FileRequest[],
  source: { collection: Collection; periods: Map<string, PeriodSplit>; maker: LineMaker; shared: string | undefined },
  job: Job,
): Promise<ManifestPart> {
  const { examples, dropped, skipped, datasets, outdated } = source.collection;
  const report = meter(job, "Writing JSONL", "filings", sum(requests.map((request) => request.examples.length)));
  let done = 0;
  const files: Manifest["files"] = {};
  for (const request of requests) {
    const name = fileName(request.period, request.kind);
    const path = join(folder, name);
    const copied = copiedHash(request);
    const key = digest([source.maker.identity, { ...omit(request, ["copiedIn"]), ...copied }]);
    const summary = await makeOnce({ shared: source.shared, key, path, what: `preparing ${name}` }, job, () =>
      writeFile(folder, request, source.maker, () => {
        throwIfStopped(job);
        report(++done);
      }),
    );
    files[name] = { ...migrateSummary(summary), ...copied, ...(request.parts && { parts: request.parts }) };
  }
  const priced = examples.filter((example) => example.labelledBy === "prices").length;
  const inUse = [...source.periods].filter(([period]) => requests.some((request) => request.period === period));
  return {
    read: examples.length + dropped.length,
    labelledBy: { prices: priced, filing: examples.length - priced },
    dropped,
    skipped,
    datasets,
    ...(outdated && { outdated }),
    overCap: Object.fromEntries(inUse.map(([period, { overCap }]) => [period, overCap])),
    files,
    scoring: Object.fromEntries(inUse.map(([period]) => [period, source.maker.scoring])),
  };
}
