// A key/value prefix that is trained to stand in for a corpus, with the weights frozen.

import { z } from "zod";
import { imitate } from "../losses/likelihood.js";
import type { Method } from "../method.js";
import { corpus, scheduleOf, trainingSettings } from "../schedule.js";
import { selfStudy, selfStudySettings } from "./self-study.js";

export const cartridgeSettings = trainingSettings({ learningRate: 2e-2, batchSize: 8, weightDecay: 0 }).extend({
  method: z.literal("cartridge").describe("A trained key/value prefix. No weight changes."),
  positions: z.int().min(2).default(2048).describe("Of the prefix, which takes that much of the model's context."),
  corpus,
  objective: z
    .enum(["self-study", "next-token"])
    .default("self-study")
    .describe("Answering requests as the model does with the text before it, or plain loss on the corpus."),
  ...selfStudySettings.shape,
});

type Settings = z.output<typeof cartridgeSettings>;

function studies({ objective }: Settings): boolean {
  return objective === "self-study";
}

export const cartridge: Method<Settings> = {
  needs: "text",
  imitates: true,
  primitives: () => ["prefix"],
  source: ({ corpus }) => (corpus === "period" ? "corpus" : "cumulative"),
  writesItsRows: studies,
  rule(settings) {
    const { conversations, windowTokens, answerTokens, topK, reflector } = settings;
    const writer = { ...reflector, endpoint: reflector.endpoint?.model };
    return studies(settings) ? { conversations, windowTokens, answerTokens, topK, writer } : undefined;
  },
  schedule(settings, rows, problem) {
    const rates = { default: settings.learningRate };
    if (!studies(settings)) return scheduleOf(settings, rates, rows);
    for (const key of ["epochs", "steps"] as const)
      if (settings[key]) problem(key, "can't be set for self-study, whose length is `conversations`. Remove it.");
    return scheduleOf({ ...settings, epochs: 1 }, rates, settings.conversations);
  },
  setup({ positions }, { inherited, model, problem }) {
    if (model.pass === "rows") {
      const reason = `this ${model.type} model is read row by row, in an attention or a state of its own`;
      problem("method", `is cartridge, which puts keys and values before each row, but ${reason}. Use lora or ridge.`);
    }
    return { lora: null, ttt: inherited, tensors: [], prefix: positions };
  },
  step: (context, checkpoint) => (studies(context.settings) ? selfStudy(context, checkpoint) : imitate(context)),
};
