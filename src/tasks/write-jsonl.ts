import { join } from "node:path";
import type { Collection, Example } from "../filings/collect.js";
import type { PeriodSplit } from "../filings/split.js";
import { jsonLinesText, jsonText, writeDurably } from "../support/durable.js";
import { digest, hashFiles } from "../support/hash.js";
import { type Job, meter, throwIfStopped } from "../support/job.js";
import { groupBy, sum } from "../support/lists.js";
import { makeOnce } from "../support/shared.js";
import type { Line, LineMaker } from "./lines.js";
import { type FileKind, type FileSummary, fileName, MANIFEST_FILE, type Manifest } from "./manifest.js";

/** The tokenizer works on Node's thread pool, which has this many threads. */
const AT_ONCE = 4;

export interface FileRequest {
  period: string;
  kind: FileKind;
  examples: Example[];
}

function lineFor(maker: LineMaker, { period, kind }: FileRequest, example: Example): Promise<Line> {
  if (kind === "train" || kind === "eval" || kind === "forward") return maker.chat(example, kind === "train");
  return maker.corpus(example, kind === "eval-corpus" ? undefined : period);
}

async function writeOne(
  path: string,
  request: FileRequest,
  maker: LineMaker,
  onLine: () => void,
): Promise<FileSummary> {
  const { examples } = request;
  const written: Omit<Line, "value">[] = [];
  async function* lines(): AsyncGenerator<string> {
    for (let start = 0; start < examples.length; start += AT_ONCE) {
      const batch = examples.slice(start, start + AT_ONCE);
      for (const { value, ...line } of await Promise.all(batch.map((example) => lineFor(maker, request, example)))) {
        written.push(line);
        onLine();
        yield jsonLinesText([value]);
      }
    }
  }
  await writeDurably(path, lines());
  const lengths = written.flatMap((line) => line.rowLengths);
  return {
    filings: examples.length,
    upShare: examples.filter(({ label }) => label === "up").length / Math.max(1, examples.length),
    shortened: written.filter((line) => line.shortened).length,
    rows: lengths.length,
    tokens: sum(lengths),
    longestRow: lengths.reduce((longest, length) => Math.max(longest, length), 0),
    content: digest(written.map((line) => line.content)),
  };
}

export async function writeJsonl(
  folder: string,
  requests: FileRequest[],
  source: {
    collection: Collection;
    periods: Map<string, PeriodSplit>;
    maker: LineMaker;
    maxTokens: number;
    shared: string | undefined;
  },
  job: Job,
): Promise<Manifest> {
  const { examples, dropped, skipped, datasets } = source.collection;
  const report = meter(job, "Writing JSONL", "filings", sum(requests.map((request) => request.examples.length)));
  let done = 0;
  const files: Manifest["files"] = {};
  for (const request of requests) {
    const name = fileName(request.period, request.kind);
    const [path, key] = [join(folder, name), digest([source.maker.identity, request])];
    files[name] = await makeOnce({ shared: source.shared, key, path, what: `preparing ${name}` }, job, () =>
      writeOne(path, request, source.maker, () => {
        throwIfStopped(job);
        report(++done);
      }),
    );
  }
  await writeDurably(join(folder, "dropped.jsonl"), jsonLinesText([...dropped, ...skipped]));
  const priced = examples.filter((example) => example.labelledBy === "prices").length;
  const inUse = [...source.periods].filter(([period]) => requests.some((request) => request.period === period));
  const manifest: Manifest = {
    formatVersion: 1,
    read: examples.length + dropped.length,
    labelledBy: { prices: priced, filing: examples.length - priced },
    dropped: Object.fromEntries([...groupBy(dropped, ({ reason }) => reason)].map(([why, all]) => [why, all.length])),
    skipped: skipped.length,
    datasets,
    overCap: Object.fromEntries(inUse.map(([period, { overCap }]) => [period, overCap])),
    maxTokens: source.maxTokens,
    files,
    sha256: await hashFiles(folder, job, Object.keys(files)),
  };
  await writeDurably(join(folder, MANIFEST_FILE), jsonText(manifest));
  return manifest;
}
