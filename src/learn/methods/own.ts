// A method of the user's own, from a module that the recipe names.
import { z } from "zod";
import { GainchainError, messageOf } from "../../support/errors.js";
import { loadModule, type OwnModule } from "../../support/own-module.js";
import { adapterSettings, onAdapters } from "../adapters.js";
import type { Method, StepContext, StepOutcome } from "../method.js";
import { reflectorSettings } from "../reflector.js";
import { memoryTokens, online } from "../schedule.js";

export const ownSettings = adapterSettings(5e-5, 4).extend({
  method: z.literal("own").describe("A method of your own."),
  module: z.string().min(1).describe("The .js or .mjs file whose default export it is."),
  options: z.record(z.string(), z.unknown()).default({}).describe("Handed to it as `settings.options`."),
  memoryTokens: memoryTokens("an eighth of the model's context"),
  reflector: reflectorSettings,
  online,
});

export type OwnSettings = z.output<typeof ownSettings>;

export interface OwnMethod<Scratch = unknown> {
  /** Whether its steps may return rows, which then train LoRA adapters. Any may return memory. */
  trainsAdapters?: boolean;
  step(turn: StepContext<OwnSettings, Scratch>): StepOutcome<Scratch> | Promise<StepOutcome<Scratch>>;
}

export async function loadOwnMethod(module: OwnModule | undefined): Promise<Method<OwnSettings>> {
  if (!module) throw new Error("A method of one's own needs its module.");
  const own = await loadModule<OwnMethod>(
    module,
    "an object with a function step",
    (found) => typeof found?.step === "function",
  );
  return {
    needs: "answers",
    schedule: onAdapters.schedule,
    ...(own.trainsAdapters && { setup: onAdapters.setup }),
    remembers: { part: "notes", tokens: (context) => context / 8 },
    async step(turn) {
      const fault = (what: string): GainchainError => new GainchainError(`${module.path}, step ${turn.step}: ${what}`);
      const outcome = await (async () => (await own.step(turn)) ?? {})().catch((error) => {
        throw error instanceof GainchainError
          ? error
          : fault(error instanceof Error ? String(error.stack) : messageOf(error));
      });
      if (outcome.rows?.length && !own.trainsAdapters) throw fault("it returned rows, but doesn't set trainsAdapters.");
      const { length } = await turn.tokenizer.encodeOnce(outcome.memory?.notes ?? "");
      if (length > turn.budget) throw fault(`its notes take ${length} tokens, but memoryTokens is ${turn.budget}.`);
      return outcome;
    },
  };
}
