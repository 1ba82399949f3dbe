import { z } from "zod";
import { InputError } from "../support/errors.js";
import { digest } from "../support/hash.js";
import { jsonLines } from "../support/text-files.js";
import { shown } from "../support/words.js";
import { parseIsoDate } from "./dates.js";
import { type Filing, LABELS } from "./filing.js";
import { expandSources } from "./sources.js";

const name = z
  .union([z.string().trim(), z.int().transform(String)], { error: "must be text" })
  .nullish()
  .transform((text) => text || null);

const filingRow = z.object(
  {
    id: name,
    cik: name.refine((cik) => cik === null || /^\d{1,10}$/.test(cik), { error: "must have up to ten digits" }),
    ticker: name,
    company: name,
    form: name,
    filingDate: z
      .string({ error: "must be a date" })
      .refine(parseIsoDate, "must be YYYY-MM-DD")
      .transform((date) => date.trim().slice(0, 10)),
    text: z.string({ error: "must be text" }),
    return: z.number({ error: "must be a number" }).nullish(),
    label: z.string().trim().toLowerCase().pipe(z.enum(LABELS, "must be up or down")).nullish(),
  },
  { error: "must be an object" },
);

export async function* readFilings(sources: readonly string[]): AsyncGenerator<Filing> {
  for (const file of await expandSources(sources, "**/*.jsonl{,.gz}")) {
    for await (const { value, line } of jsonLines(file)) {
      const { data, error } = filingRow.safeParse(value, { reportInput: true });
      if (error) {
        const faults = error.issues.map(
          (issue) => `${issue.path.join(".") || "it"} ${issue.message}, not ${shown(issue.input)}`,
        );
        throw new InputError(`${file}, line ${line}: ${faults.join("; ")}.`);
      }
      const cik = data.cik?.padStart(10, "0") ?? null;
      const owner = cik ?? data.ticker ?? data.company ?? digest(data.text).slice(0, 12);
      const id = data.id ?? `${owner}-${data.filingDate}`;
      yield { ...data, id, cik, return: data.return ?? null, label: data.label ?? null };
    }
  }
}
