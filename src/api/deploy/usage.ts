// gainchain.json: all besides the weights that a state's answers depend on, and where the state came from.

import { z } from "zod";
import { type Memory, tidied } from "../../core/memory.js";
import type { ChainPlan } from "../../core/plan.js";
import { retrievalSettings } from "../../core/retrieval/prompt.js";
import type { Retrievable } from "../../core/retrieval/retriever.js";
import { CARTRIDGE_FILE, keptStateFiles } from "../../engines/checkpoint/state-files.js";
import { evaluateSettings } from "../../evaluate/settings.js";
import type { Recipe } from "../../recipe/schema.js";
import { FORMAT_VERSION } from "../../store/run/run-folder.js";
import { InputError } from "../../support/errors.js";
import { readJson } from "../../support/files/text-files.js";
import { promptSettings } from "../../tasks/filings/prepare/prompt.js";
import { dataSettings } from "../../tasks/filings/settings.js";
import { targetOf } from "../../tasks/filings/targets.js";

const settings = z.object({
  seed: z.int(),
  prompt: promptSettings,
  data: dataSettings
    .pick({
      target: true,
      classes: true,
      labels: true,
      forms: true,
      sections: true,
      itemByItem: true,
      horizon: true,
      maxTokens: true,
      maxChars: true,
    })
    .strip(),
  evaluate: evaluateSettings
    .pick({ samples: true, temperature: true, topP: true, maxNewTokens: true, fastWeights: true })
    .strip(),
});
const turn = z.looseObject({ role: z.enum(["system", "user", "assistant", "tool"]), content: z.string() });
const documents = z.array(z.object({ id: z.string(), subject: z.string(), date: z.string(), text: z.string() }));
const statements = z.array(
  z.object({ title: z.string(), date: z.iso.date(), section: z.string().optional(), content_split: z.string() }),
);

/** Away from its run, a memory holds the statements that it retrieves from. */
export interface PortableMemory extends Memory {
  retrieval?: Memory["retrieval"] & { statements: Retrievable[] };
}

const memorySchema: z.ZodType<PortableMemory> = z.object({
  playbook: z
    .array(z.object({ id: z.string(), section: z.string(), helpful: z.int(), harmful: z.int(), content: z.string() }))
    .optional(),
  notes: z.string().optional(),
  instruction: z.object({ text: z.string(), replaces: z.string() }).optional(),
  examples: z.array(z.object({ id: z.string(), messages: z.array(turn), tokens: z.int() })).optional(),
  documents: documents.optional(),
  readings: documents.optional(),
  readUntil: z.string().optional(),
  retrieval: retrievalSettings.extend({ periods: z.array(z.string()), statements }).optional(),
});
const usage = z.object({
  formatVersion: z.literal(FORMAT_VERSION, { error: "it was written by a newer gainchain. Upgrade gainchain" }),
  /** Null for a chain of another kind of task, which has no prompt for filings. */
  settings: settings.nullable(),
  memory: memorySchema,
  /** How its run quantised the base model. */
  quantization: z.literal("nf4").optional(),
  lineage: z.object({
    model: z.string(),
    revision: z.string().nullable(),
    phases: z.array(
      z.object({ name: z.string(), method: z.string(), period: z.string(), rows: z.int(), steps: z.int() }),
    ),
  }),
});

export type Usage = z.output<typeof usage>;

export function usageOf(
  recipe: Recipe,
  { data, timeline }: ChainPlan,
  memory: PortableMemory,
  lineage: Usage["lineage"],
): Usage {
  // New filings have no labels to find the classes in.
  const labels = targetOf(recipe.data).reads === "labels" ? data.scoring[timeline[0] ?? ""]?.labels : undefined;
  const effective = { ...recipe, data: { ...recipe.data, maxTokens: data.maxTokens, labels } };
  const { quantization } = recipe;
  const filingSettings = recipe.data.filings ? settings.parse(effective) : null;
  return {
    formatVersion: FORMAT_VERSION,
    settings: filingSettings,
    memory,
    ...(quantization && { quantization }),
    lineage,
  };
}

export async function readUsage(path: string): Promise<Usage> {
  const { data, error } = usage.safeParse(await readJson(path));
  if (data) return data;
  throw new InputError(
    `${path} can't be used: ${error.issues.map((issue) => `${issue.path.join(".")}: ${issue.message}`)[0]}.`,
  );
}

const TEXT_PARTS = {
  examples: "examples",
  documents: "documents",
  readings: "documents for the fast weights",
  playbook: "playbook",
  notes: "notes",
  instruction: "instruction",
  retrieval: "statements for retrieval",
} satisfies Record<Exclude<keyof Memory, "readUntil">, string>;

/** Names the parts of a memory that hold text. Each is training rows, or was written from them and may quote them. */
export function textInMemory(memory: Memory = {}): string[] {
  const nonEmpty = tidied(memory);
  return Object.entries(TEXT_PARTS).flatMap(([part, name]) => (part in nonEmpty ? name : []));
}

/** Names the learned tensors that aren't weights, and so are lost on a tool that reads only the weights. */
export function tensorsBesideWeights(folder: string): string[] {
  return keptStateFiles(folder).map((file) => (file === CARTRIDGE_FILE ? "cartridge" : "carried fast weights"));
}
