import { z } from "zod";
import type { OptimSettings, PhaseSetup, TttConfig } from "../engines/contract.js";
import type { ModelConfig } from "../engines/model-config.js";
import { unique } from "../support/lists.js";
import type { FileKind } from "../tasks/manifest.js";
import type { TrainingSettings } from "./schedule.js";

export interface MethodContext {
  model: ModelConfig;
  /** The TTT layers of the checkpoint that the phase starts from. */
  inherited: TttConfig | null;
  /** Reports what is wrong with one of the phase's settings. */
  problem: (key: string, message: string) => void;
}

export interface Method<Settings extends TrainingSettings> {
  /** The prepared file that it learns from. */
  source(settings: Settings): FileKind;
  /** What it attaches to the model and trains. */
  setup(settings: Settings, context: MethodContext): Omit<PhaseSetup, "seed">;
  /** Peak learning rates. */
  rates(settings: Settings): OptimSettings["rates"];
}

export const layerList = z.array(z.int().min(0)).transform((layers) => unique(layers).sort((a, b) => a - b));

export function checkLayers(layers: number[], { model, problem }: MethodContext): void {
  const absent = layers.filter((layer) => layer >= model.layers);
  if (absent.length === 0) return;
  const them = absent.length > 1 ? "them" : "it";
  problem("layers", `has ${absent.join(", ")}, but the model's layers are 0 to ${model.layers - 1}. Remove ${them}.`);
}
