// A user's method, from a module that the recipe names.

import { z } from "zod";
import { generate } from "../../../core/generate/generate.js";
import type { Example } from "../../../core/learner.js";
import { type ModelConfig, readModelConfig } from "../../../engines/checkpoint/model-config.js";
import type { Sampler } from "../../../engines/contract.js";
import { InputError } from "../../../support/errors.js";
import type { Job } from "../../../support/job.js";
import type { UserModule } from "../../../support/user-code/module.js";
import { UserCodeError, UserProcess } from "../../../support/user-code/process.js";
import { shown } from "../../../support/words.js";
import { adapterSettings, onAdapters } from "../../adapters.js";
import type { JudgedRollout, Method, Outcome, StepContext } from "../../method.js";
import { reflectorSettings } from "../../reflection/reflector.js";
import { memoryTokens, online } from "../../schedule.js";
import { checkedOutcome } from "./outcome.js";

export const userMethodSettings = adapterSettings(5e-5, 4).extend({
  method: z.literal("own").describe("A method of your own."),
  module: z.string().min(1).describe("The .js or .mjs file whose default export it is."),
  options: z.record(z.string(), z.unknown()).default({}).describe("Handed to it as `settings.options`."),
  memoryTokens: memoryTokens("an eighth of the model's context"),
  reflector: reflectorSettings,
  online,
});

export type OwnSettings = z.output<typeof userMethodSettings>;

/** An episode's functions can't be sent to another process. */
export type Attempt = Omit<JudgedRollout, "episode">;

export interface Turn<Settings = unknown, Scratch = unknown>
  extends Omit<StepContext<Settings, Scratch>, "attempt" | "short" | "generation"> {
  engine: StepContext["engine"] & Pick<Sampler, "sample">;
  /** Answers and scores: by default once, greedily, with `memory`. */
  attempt(...args: Parameters<StepContext["attempt"]>): Promise<Attempt[]>;
}

export interface OwnMethod<Scratch = unknown> {
  /** Whether its steps may return rows, which then train LoRA adapters. Any may return memory. */
  trainsAdapters?: boolean;
  step(turn: Turn<OwnSettings, Scratch>): Outcome<Scratch> | Promise<Outcome<Scratch>>;
}

export async function loadUserMethod(module: UserModule | undefined, job: Job): Promise<Method<OwnSettings>> {
  if (!module) throw new Error("A user's method needs its module.");
  const program = await UserProcess.open(module, "learn/methods/user/program.js", job);
  const offers = await program.call<{ step: boolean; trainsAdapters: boolean }>("offers", [], {
    place: "while loading",
  });
  if (!offers.step)
    throw new InputError(`The default export of ${module.path} must be an object with a function step.`);
  // The examples are sent once, and a batch as places among them, unless its rows have been weighted.
  let phase: { model: ModelConfig; places: Map<Example, number> } | undefined;
  return {
    needs: "answers",
    episodes: "attempts",
    schedule: onAdapters.schedule,
    ...(offers.trainsAdapters && { setup: onAdapters.setup }),
    remembers: { part: "notes", tokens: (context) => context / 8 },
    async step({ engine, generation, attempt, reflect, short: _, tokenizer, examples, ...turn }, checkpoint) {
      const place = `in step ${turn.step}, on ${shown(turn.batch.map(({ id }) => id))}`;
      if (!phase) await program.call("begin", [checkpoint, examples, tokenizer.recipeTemplate], { place });
      phase ??= { model: await readModelConfig(checkpoint), places: new Map(examples.map((row, at) => [row, at])) };
      const { model, places } = phase;
      const tools = {
        ...engine,
        sample: (...[prompts, params, { fastWeights, adapters, prefix } = {}]: Parameters<Sampler["sample"]>) =>
          generate(generation, prompts, params, { fastWeights, adapters, prefix }),
        reflect,
        attempt: async (...args: Parameters<typeof attempt>) =>
          (await attempt(...args)).map(({ prompt, samples }) => ({ prompt, samples })),
      };
      const batch = turn.batch.map((row) => places.get(row) ?? row);
      const returned = await program.call("step", [{ ...turn, batch }], { place, tools });
      const fault = (what: string): UserCodeError => new UserCodeError(`${module.path} failed ${place}: ${what}`);
      const outcome = checkedOutcome(returned, model, fault);
      if (outcome.rows?.length && !offers.trainsAdapters)
        throw fault("it returned rows, but doesn't set trainsAdapters.");
      const { length } = await tokenizer.encodeOnce(outcome.memory?.notes ?? "");
      if (length > turn.budget) throw fault(`its notes take ${length} tokens, but memoryTokens is ${turn.budget}.`);
      return outcome;
    },
  };
}
