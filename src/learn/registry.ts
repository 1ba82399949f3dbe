import type { z } from "zod";
import type { OwnModule } from "../support/own-module.js";
import type { Method } from "./method.js";
import { ace, aceSettings } from "./methods/ace.js";
import { gepa, gepaSettings } from "./methods/gepa.js";
import { grpo, grpoSettings } from "./methods/grpo.js";
import { icl, iclSettings } from "./methods/icl.js";
import { lora, loraSettings } from "./methods/lora.js";
import { loadOwnMethod, ownSettings } from "./methods/own.js";
import { sdft, sdftSettings } from "./methods/sdft.js";
import { ttt, tttSettings } from "./methods/ttt.js";

export const METHOD_SETTINGS = [
  loraSettings,
  tttSettings,
  iclSettings,
  aceSettings,
  gepaSettings,
  sdftSettings,
  grpoSettings,
  ownSettings,
] as const;

export type MethodSettings = z.output<(typeof METHOD_SETTINGS)[number]>;

/** `module` is that of a method of the user's own. */
export async function methodOf(
  { method }: MethodSettings,
  module: OwnModule | undefined,
): Promise<Method<MethodSettings>> {
  if (method !== "own") return { lora, ttt, icl, ace, gepa, sdft, grpo }[method] as Method<MethodSettings>;
  if (!module) throw new Error("A method of one's own needs its module.");
  return loadOwnMethod(module);
}

export function isOnline(settings: MethodSettings): boolean {
  return "online" in settings && settings.online;
}
