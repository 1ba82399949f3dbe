import { join } from "node:path";
import { z } from "zod";
import { packageFolder } from "../../support/places.js";
import { adapterSettings, onAdapters } from "../adapters.js";
import { correctionSettings, planCorrection } from "../corrections.js";
import { teacherSettings } from "../data/demonstrations.js";
import { imitate } from "../losses/likelihood.js";
import type { Method } from "../method.js";
import { online } from "../schedule.js";

export const loraSettings = adapterSettings(5e-5, 4).extend({
  method: z.literal("lora").describe("Low-rank adapters, trained on the period's answers."),
  online,
  ...teacherSettings.shape,
});

export const lora = {
  ...onAdapters,
  needs: "text",
  imitates: true,
  episodes: "demonstrations",
  served: {
    takes: ["answer"],
    because: "imitates right answers",
    defaults: {
      rank: 32,
      learningRate: 2.5e-4,
      cues: 24,
      epochs: 2,
      batchSize: 2,
      kl: {
        anchors: join(packageFolder, "recipes", "data", "anchors.jsonl"),
        weight: 3,
        batchSize: 2,
        maxNewTokens: 8,
      },
    },
    formerDefaults: { rank: 8, learningRate: 5e-4, cues: undefined },
    settings: correctionSettings.shape,
    planFor: planCorrection,
  },
  step: imitate,
  shortfall: (_, steps) =>
    steps.every(({ loss }) => loss === null)
      ? "none of its teacher's episodes passed. Try another teacher or more teacherSamples, or lower episodes.success"
      : undefined,
} satisfies Method<z.output<typeof loraSettings>>;
