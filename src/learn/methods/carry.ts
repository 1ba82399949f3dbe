// TTT's fast weights, carried from earlier documents into the next.

import { max } from "d3-array";
import { sumBy } from "es-toolkit";
import { z } from "zod";
import type { Example } from "../../core/learner.js";
import { earlierThan, latestOf, type Memory, placeOf } from "../../core/memory.js";
import { tokensRead } from "../../engines/contract.js";
import { withOomRetry } from "../../engines/memory/oom-retry.js";
import { missing } from "../../engines/primitives.js";
import { dateOf } from "../../gain/filing-columns.js";
import { meter } from "../../support/job.js";
import { documentsOf, firstPieces, ownTokens } from "../data/openings.js";
import type { Ending } from "../method.js";

export const carrySettings = z.object({
  carry: z
    .enum(["company", "period"])
    .optional()
    .describe("Starts a filing from the fast weights left by its company's earlier filings, or by the phase's corpus."),
  earlier: z
    .int()
    .positive()
    .optional()
    .describe("With `carry: company`, how many filings of each are kept and read. By default 1."),
  fold: z.boolean().optional().describe("With `carry: period`, adds the fast weights to the checkpoint's own."),
});

type Settings = z.output<typeof carrySettings>;

/** A text trains behind its company's latest earlier ones, from this corpus or from memory, as it will be asked. */
export function withLeads(examples: Example[], { carry, earlier: most = 1 }: Settings): Example[] {
  const firsts = new Set(carry === "company" ? firstPieces(examples) : []);
  const known = [...firsts].flatMap((own) => {
    const place = placeOf(own);
    return place ? { ...place, tokens: ownTokens(own) } : [];
  });
  return examples.map((example) => ({
    ...example,
    rows: example.rows.map(({ earlier: remembered = [], fresh: _, ...row }) => {
      if (!firsts.has(example)) return row;
      const own = earlierThan(example, known).map(({ tokens }) => tokens);
      return { ...row, earlier: (own.length > 0 ? own : remembered).slice(-most) };
    }),
  }));
}

/** What an earlier phase carried was made by modules that have since changed, so it is replaced. */
export async function carryOver({
  settings,
  examples,
  memory,
  tokenizer,
  engine,
  job,
}: Ending<Settings>): Promise<{ memory: Memory; tokens: number }> {
  const { carry, earlier = 1, fold = false } = settings;
  const nothing: Memory = { readings: [], readUntil: "" };
  if (carry === "company") {
    const readings = latestOf([...(memory.readings ?? []), ...(await documentsOf(examples, tokenizer))], earlier);
    return { memory: { ...nothing, readings }, tokens: 0 };
  }
  if (!carry) return { memory: nothing, tokens: 0 };
  const rows = examples.map((example) => ({ tokens: ownTokens(example) }));
  const tokens = sumBy(rows, tokensRead);
  // The mean, since the modules were trained on updates the size of one row's.
  const how = { scale: 1 / rows.length, fold };
  const call = { signal: job.signal, onProgress: meter(job, "Reading into the fast weights", "tokens", tokens) };
  await withOomRetry(engine, job, () => engine.carryFastWeights?.(rows, how, call) ?? missing("carrying"));
  return { memory: { ...nothing, readUntil: fold ? "" : (max(examples, dateOf) ?? "") }, tokens };
}
