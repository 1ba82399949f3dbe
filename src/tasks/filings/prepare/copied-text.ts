// For the target `text`: which parts of each filing earlier filings have.

import { max } from "d3-array";
import { chunk } from "es-toolkit";
import type { Span } from "../../../core/chat/tokenizer.js";
import { type Job, meter, throwIfStopped } from "../../../support/job.js";
import { grouped } from "../../../support/lists.js";
import { sideOf } from "../../sampling.js";
import type { DataSettings } from "../settings.js";
import type { UsableFiling } from "./collect.js";
import { takenPeriodOf } from "./period-split.js";
import { copiedSpans, RunSet, wordRunsOf } from "./word-runs.js";
import type { FileRequest } from "./write-jsonl.js";

const SCORED_KINDS = ["validation", "eval", "forward", "online"];

interface Corpus {
  /** By the period that takes each, and then by date. */
  filings: UsableFiling[];
  data: DataSettings;
  seed: number;
  /** What a model reads of a filing. */
  textOf(filing: UsableFiling): Promise<string>;
}

/**
 * A period's training filings come before its others, whatever their dates, since a state that has learned the period
 * has read them all. Caps and phases play no part, so every state is scored on the same tokens, and a period that is
 * added changes no earlier one.
 */
function inReadingOrder({ filings, data, seed }: Corpus, lastPeriod: string) {
  const periods = grouped(filings, (filing) => takenPeriodOf(filing, "filingDate", data));
  return [...periods].flatMap(([period, filed]) => {
    if (period > lastPeriod) return [];
    const sides = grouped(filed, ({ id }) => sideOf(id, data, seed));
    return (["train", "validation", "heldOut"] as const).flatMap((side) =>
      (sides.get(side) ?? []).map((filing) => ({ filing, side })),
    );
  });
}

/** A corrected filing has the id of its former version. */
function versionOf({ id, body }: UsableFiling): string {
  return `${id} ${body.hash}`;
}

/** Reads each filing once, and gives the requests for scored rows their filings' copied spans. */
export async function withCopiedSpans(requests: FileRequest[], corpus: Corpus, job: Job): Promise<FileRequest[]> {
  const scored = requests.filter(({ kind }) => SCORED_KINDS.includes(kind));
  const lastPeriod = max(scored, ({ period }) => period) ?? "";
  const order = inReadingOrder(corpus, lastPeriod);
  const report = meter(job, "Finding copied text", "filings", order.length);
  const trainingRuns = new RunSet();
  const otherRuns = new RunSet();
  // Flat, since thousands of filings have millions of spans.
  const edgesByVersion = new Map<string, Uint32Array>();
  for (const { filing, side } of order) {
    throwIfStopped(job);
    const runs = wordRunsOf(await corpus.textOf(filing));
    // Validation rows go by training filings alone, so that no held-out filing sways a decision.
    const isCopied = (run: number): boolean =>
      trainingRuns.has(runs, run) || (side !== "validation" && otherRuns.has(runs, run));
    edgesByVersion.set(versionOf(filing), Uint32Array.from(copiedSpans(runs, isCopied).flat()));
    for (const run of runs.low.keys()) {
      if (side === "train") trainingRuns.add(runs, run);
      else if (!trainingRuns.has(runs, run)) otherRuns.add(runs, run);
    }
    report(edgesByVersion.size);
  }
  const copiedIn = (filing: UsableFiling) => chunk([...(edgesByVersion.get(versionOf(filing)) ?? [])], 2) as Span[];
  return requests.map((request) => (scored.includes(request) ? { ...request, copiedIn } : request));
}
