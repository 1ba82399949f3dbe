// adapter_config.json, as PEFT writes and reads it.
import { join } from "node:path";
import { mapValues, maxBy, pickBy } from "es-toolkit";
import { z } from "zod";
import { InputError } from "../../support/errors.js";
import { readJson } from "../../support/files/text-files.js";
import { shown } from "../../support/words.js";
import type { LoraConfig } from "../contract.js";
import { openSafetensors } from "../in-process/safetensors.js";
import { parseConfig } from "./model-config.js";
import { type ModelShape, peftTargets } from "./model-shape.js";

export const ADAPTER_CONFIG_FILE = "adapter_config.json";
export const ADAPTER_WEIGHTS_FILE = "adapter_model.safetensors";

/** What PEFT takes for an adapter that has only whole tensors. It refuses an empty list. */
const NO_TARGETS = "dummy-target-modules";
/** Each makes the adapter something other than a product BA that is added to a linear layer. */
const VARIANTS = {
  use_dora: "DoRA",
  use_qalora: "QA-LoRA",
  use_bdlora: "block-diagonal LoRA",
  alora_invocation_tokens: "activated LoRA",
  arrow_config: "Arrow routing",
  kasa_config: "KaSA",
  monteclora_config: "MonteCLoRA",
  lora_bias: "a bias in its adapters",
  layer_replication: "replicated layers",
  target_parameters: "adapters on bare tensors",
  trainable_token_indices: "trained tokens",
};
/** PEFT changes the base's own weights as it opens an adapter that began in one of these ways. */
const ALTERS_BASE = /^(pissa|olora|corda|astra|loftq|lora_ga)/i;
const EMBEDDING_OR_HEAD = /(^|\.)(embed_tokens|embed_in|embed_out|word_embeddings|wte|wpe|lm_head)$/;
export const MERGE = "Merge it into its base with PEFT's merge_and_unload(), and name the result.";

const kind = z.looseObject({ peft_type: z.string(), task_type: z.string().nullish() });
export const loraScaling = z.looseObject({
  r: z.int().positive().default(8),
  lora_alpha: z.number().positive().default(8),
  rank_pattern: z.record(z.string(), z.int().positive()).nullish(),
  alpha_pattern: z.record(z.string(), z.number().positive()).nullish(),
  use_rslora: z.boolean().nullish(),
});
const lora = loraScaling.extend({
  base_model_name_or_path: z.string({ error: "it must name the base model" }).min(1, "it must name the base model"),
  revision: z.string().nullish(),
  target_modules: z.union([z.string(), z.array(z.string())]).nullish(),
  modules_to_save: z.array(z.string()).nullish(),
});

export interface PeftAdapter {
  /** As it is written: a Hub id or a folder. */
  base: string;
  revision: string | null;
  /** The highest rank of any module, or zero if the adapter has only whole tensors. */
  rank: number;
  /** The embedding or the head, where it has trained a copy of one apart from the other. */
  untied: string | undefined;
  /** The rows of any embedding or head that it holds whole. */
  vocabulary: number | undefined;
}

/** Refuses, by name, all but plain LoRA. `source` is the adapter's name in messages. */
export async function readPeftConfig(folder: string, source = folder): Promise<PeftAdapter> {
  const json = await readJson(join(folder, ADAPTER_CONFIG_FILE));
  const { peft_type: type, task_type: task } = parseConfig(kind, json, source, ADAPTER_CONFIG_FILE);
  if (type !== "LORA") throw new InputError(`${source} is a ${shown(type)} adapter, and only LORA is read. ${MERGE}`);
  if (task && task !== "CAUSAL_LM")
    throw new InputError(`${source} is an adapter for ${shown(task)}. Name one whose task_type is CAUSAL_LM.`);

  const config = parseConfig(lora, json, source, ADAPTER_CONFIG_FILE);
  const refusal = (what: string): InputError => new InputError(`${source} uses ${what}, which isn't read. ${MERGE}`);
  for (const [key, name] of Object.entries(VARIANTS)) {
    if ([config[key] || []].flat().length > 0) throw refusal(`${name} (${key})`);
  }
  if (ALTERS_BASE.test(String(config.init_lora_weights)))
    throw refusal(`a base that was changed for it (init_lora_weights: ${config.init_lora_weights})`);
  // From its tensors, since a regex or "all-linear" doesn't say what it matched.
  const outside = [...(await openSafetensors(join(folder, ADAPTER_WEIGHTS_FILE)))].flatMap(([name, { shape }]) => {
    const [, module, part] = name.match(/([^.]+)\.(?:base_layer\.)?(weight$|lora_)/) ?? [];
    return module && EMBEDDING_OR_HEAD.test(module) ? { module, isWhole: part === "weight", rows: shape[0] } : [];
  });
  const adapted = outside.find(({ isWhole }) => !isWhole);
  if (adapted) throw refusal(`an adapter on ${adapted.module} (target_modules)`);
  return {
    base: config.base_model_name_or_path,
    revision: config.revision ?? null,
    rank: config.target_modules === NO_TARGETS ? 0 : Math.max(config.r, ...Object.values(config.rank_pattern ?? {})),
    untied: config.modules_to_save?.find((name) => EMBEDDING_OR_HEAD.test(name)),
    vocabulary: outside[0]?.rows,
  };
}

/** As in PEFT, a module's alpha is that of the first pattern that matches the end of its path. */
export function scaleOf(config: z.output<typeof loraScaling>, module: string, rank: number): number {
  const patterns = Object.entries(config.alpha_pattern ?? {});
  const alpha = patterns.find(([pattern]) => new RegExp(`(^|\\.)(${pattern})$`).test(module))?.[1] ?? config.lora_alpha;
  return alpha / (config.use_rslora ? Math.sqrt(rank) : rank);
}

export function peftConfig(base: string, loraKeys: object): object {
  return {
    peft_type: "LORA",
    task_type: "CAUSAL_LM",
    base_model_name_or_path: base,
    ...loraKeys,
    inference_mode: true,
  };
}

/** For the adapter of one phase, which applies to the checkpoint that the phase began with. */
export function peftConfigOfPhase(phase: LoraConfig, base: string, model: ModelShape): object {
  const { rank, alpha } = phase;
  return peftConfig(base, { r: rank, lora_alpha: alpha, lora_dropout: 0, bias: "none", ...peftTargets(model, phase) });
}

/** By the module's path. `transposed` is for GPT-2's Conv1D. */
export type AdaptedModules = Record<string, { rank: number; alpha: number; transposed: boolean }>;

/** For an adapter that several phases may have added to, each with a rank and modules of its own. */
export function peftConfigOfModules(modules: AdaptedModules, base: string, revision: string | null): object {
  const adapters = Object.values(modules);
  const { rank = 1, alpha = 1 } = maxBy(adapters, (adapter) => adapter.rank) ?? {};
  const others = (key: "rank" | "alpha", usual: number): Record<string, number> =>
    pickBy(
      mapValues(modules, (adapter) => adapter[key]),
      (value) => value !== usual,
    ) as Record<string, number>;
  return peftConfig(base, {
    revision,
    r: rank,
    lora_alpha: alpha,
    rank_pattern: others("rank", rank),
    alpha_pattern: others("alpha", alpha),
    lora_dropout: 0,
    bias: "none",
    fan_in_fan_out: adapters.some((adapter) => adapter.transposed),
    target_modules: adapters.length > 0 ? Object.keys(modules) : NO_TARGETS,
  });
}
