// Reads and labels all of a recipe's filings, keeping count of those that can't be used.
import { digest } from "../support/hash.js";
import { type Job, meter, throwIfStopped } from "../support/job.js";
import { compareText } from "../support/lists.js";
import type { Filing } from "./filing.js";
import { type Outcome, outcomeOf } from "./outcome.js";
import { readPrices } from "./prices.js";
import { readFilings } from "./read.js";
import type { DataSettings } from "./settings.js";
import type { StoredText, TextStore } from "./text-store.js";

export interface Example extends Omit<Filing, "text" | "label" | "return">, Outcome {
  text: StoredText;
  textHash: string;
}

export interface Dropped {
  id: string;
  filingDate: string;
  reason: string;
}

export interface Collection {
  /** By date, then id, whatever the order of the files. */
  examples: Example[];
  dropped: Dropped[];
}

export async function collect(settings: DataSettings, store: TextStore, job: Job): Promise<Collection> {
  const prices = settings.prices ? await readPrices(settings.prices) : undefined;
  const { examples, dropped }: Collection = { examples: [], dropped: [] };
  const seen = new Set<string>();
  const report = meter(job, "Reading filings", "filings", null);
  for await (const filing of readFilings([settings.filings].flat())) {
    throwIfStopped(job);
    const { id, filingDate, text } = filing;
    const textHash = digest(text);
    // One filing can come from two sources under two ids, and must not land on both sides of the split.
    const identities = [id, digest([filing.cik ?? filing.ticker ?? filing.company ?? id, filingDate, textHash])];
    let outcome = text.trim() ? outcomeOf(filing, prices) : "no text";
    if (identities.some((identity) => seen.has(identity))) outcome = "duplicate";
    if (typeof outcome === "string") dropped.push({ id, filingDate, reason: outcome });
    else {
      for (const identity of identities) seen.add(identity);
      examples.push({ ...filing, ...outcome, textHash, text: await store.add(text) });
    }
    report(examples.length + dropped.length);
  }
  examples.sort((a, b) => compareText(a.filingDate, b.filingDate) || compareText(a.id, b.id));
  return { examples, dropped };
}
