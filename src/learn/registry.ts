// Every method that a recipe can name. A new one is a file in methods/ and a line here.

import type { z } from "zod";
import type { WriterSettings } from "../core/generate/writer.js";
import type { CommonSettings } from "../core/plan.js";
import type { Job } from "../support/job.js";
import type { UserModule } from "../support/user-code/module.js";
import type { Method, Served } from "./method.js";
import { ace, aceSettings } from "./methods/ace.js";
import { cartridge, cartridgeSettings } from "./methods/cartridge.js";
import { gepa, gepaSettings } from "./methods/gepa.js";
import { grpo, grpoSettings } from "./methods/grpo.js";
import { icl, iclSettings } from "./methods/icl.js";
import { lora, loraSettings } from "./methods/lora.js";
import { retrieval, retrievalMethodSettings } from "./methods/retrieval.js";
import { ridge, ridgeSettings } from "./methods/ridge.js";
import { sdft, sdftSettings } from "./methods/sdft.js";
import { sdpo, sdpoSettings } from "./methods/sdpo.js";
import { study, studySettings } from "./methods/study.js";
import { ttt, tttSettings } from "./methods/ttt.js";
import { loadUserMethod, userMethodSettings } from "./methods/user/method.js";
import type { KlSettings } from "./schedule.js";

function builtIn<Schema extends z.ZodObject>(settings: Schema, method: Method<z.output<Schema>>) {
  return { settings, method, open: async () => method };
}

const METHODS = {
  lora: builtIn(loraSettings, lora),
  ttt: builtIn(tttSettings, ttt),
  study: builtIn(studySettings, study),
  icl: builtIn(iclSettings, icl),
  ace: builtIn(aceSettings, ace),
  gepa: builtIn(gepaSettings, gepa),
  sdft: builtIn(sdftSettings, sdft),
  grpo: builtIn(grpoSettings, grpo),
  sdpo: builtIn(sdpoSettings, sdpo),
  ridge: builtIn(ridgeSettings, ridge),
  cartridge: builtIn(cartridgeSettings, cartridge),
  retrieval: builtIn(retrievalMethodSettings, retrieval),
  own: { settings: userMethodSettings, open: loadUserMethod },
};

export const METHOD_SETTINGS = Object.values(METHODS).map(({ settings }) => settings);

export const METHOD_KEYS = METHOD_SETTINGS.flatMap(({ shape }) => Object.keys(shape));

export type MethodSettings = z.output<(typeof METHOD_SETTINGS)[number]>;

/** `module` is the file that the settings name, if they name one. */
export async function methodOf(
  { method }: CommonSettings,
  module: UserModule | undefined,
  job: Job,
): Promise<Method<MethodSettings>> {
  return (await METHODS[method as keyof typeof METHODS].open(module, job)) as Method<MethodSettings>;
}

/** The methods that a server can learn by, each with the schema of its settings. */
export function servedMethods(): Map<string, { schema: z.ZodObject; method: Method<MethodSettings>; served: Served }> {
  return new Map(
    Object.entries(METHODS).flatMap(([name, entry]) => {
      const method = "method" in entry ? (entry.method as Method<MethodSettings>) : undefined;
      if (!method?.served) return [];
      const schema = (entry.settings as z.ZodObject).safeExtend(method.served.settings ?? {});
      return [[name, { schema, method, served: method.served }]];
    }),
  );
}

export function isOnline(settings: MethodSettings): boolean {
  return "online" in settings && settings.online;
}

export function isBalanced(settings: MethodSettings): boolean {
  return "balanceClasses" in settings && settings.balanceClasses === true;
}

export function klOf(settings: MethodSettings): KlSettings | undefined {
  return "kl" in settings ? (settings.kl ?? undefined) : undefined;
}

export function writerOf(settings: MethodSettings): WriterSettings | undefined {
  return Reflect.get(settings, "writer");
}

/** The folder or Hub id of its writer, if that is a local model. */
export function localWriterOf(settings: MethodSettings): string | undefined {
  const writer = writerOf(settings);
  return writer?.url ? undefined : writer?.model;
}

/** The files that its anchors are read from, if it names any. */
export function anchorSourcesOf(settings: MethodSettings): string | string[] | undefined {
  const anchors = klOf(settings)?.anchors;
  return typeof anchors === "number" ? undefined : anchors;
}
