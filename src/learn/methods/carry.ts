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
import { documentsOf, firstPieces, textTokens } from "../data/examples.js";
import type { FinishContext } from "../method.js";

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
  fold: z
    .boolean()
    .optional()
    .describe(
      "With `carry: period`, adds the fast weights to the down projections, so that every row and stock transformers have them.",
    ),
});

type Settings = z.output<typeof carrySettings>;

/** A text trains behind its company's latest earlier ones, from this corpus or from memory, as it will be asked. */
export function withLeads(examples: Example[], { carry, earlier: most = 1 }: Settings): Example[] {
  const firsts = new Set(carry === "company" ? firstPieces(examples) : []);
  const known = [...firsts].flatMap((first) => {
    const place = placeOf(first);
    return place ? { ...place, tokens: textTokens(first) } : [];
  });
  return examples.map((example) => ({
    ...example,
    rows: example.rows.map(({ earlier: remembered = [], fresh: _, ...row }) => {
      if (!firsts.has(example)) return row;
      const inCorpus = earlierThan(example, known).map(({ tokens }) => tokens);
      return { ...row, earlier: (inCorpus.length > 0 ? inCorpus : remembered).slice(-most) };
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
}: FinishContext<Settings>): Promise<{ memory: Memory; tokens: number }> {
  const { carry, earlier = 1, fold = false } = settings;
  const nothing: Memory = { readings: [], readUntil: "" };
  if (carry === "company") {
    const readings = latestOf([...(memory.readings ?? []), ...(await documentsOf(examples, tokenizer))], earlier);
    return { memory: { ...nothing, readings }, tokens: 0 };
  }
  if (!carry) return { memory: nothing, tokens: 0 };
  const rows = examples.map((example) => ({ tokens: textTokens(example) }));
  const tokens = sumBy(rows, tokensRead);
  // The mean, since the modules were trained on updates the size of one row's.
  const folding = { scale: 1 / rows.length, fold };
  const call = { signal: job.signal, onProgress: meter(job, "Reading into the fast weights", "tokens", tokens) };
  await withOomRetry(engine, job, () => engine.carryFastWeights?.(rows, folding, call) ?? missing("carrying"));
  return { memory: { ...nothing, readUntil: fold ? "" : (max(examples, dateOf) ?? "") }, tokens };
}
