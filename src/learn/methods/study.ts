// Cued recitation: the model learns to recite the statement that a question's words point to.

import { z } from "zod";
import { writerSettings } from "../../core/generate/writer.js";
import { chatRows } from "../../core/rows.js";
import { downProjectionOf } from "../../engines/checkpoint/model-config.js";
import { layersWith } from "../../engines/checkpoint/model-shape.js";
import { at } from "../../support/lists.js";
import { seedFrom } from "../../support/random.js";
import { adapterSettings, onAdapters } from "../adapters.js";
import { recitationOf } from "../data/recitations.js";
import { type Deck, NEW_DECK, reviewed, reviewsFor } from "../data/reviews.js";
import { countTargets, weighted } from "../losses/likelihood.js";
import { checkLayers, checkLayersHave, everySixth, type Method } from "../method.js";
import { klSettings, scheduleOf } from "../schedule.js";

const EPOCHS = 16;

const shared = adapterSettings(1e-3, 8).omit({ balanceClasses: true, replayBy: true });

export const studySettings = shared.extend({
  method: z.literal("study").describe("Cued recitation of documents' statements, for questions with no text in view."),
  epochs: shared.shape.epochs.describe(`Cues for each new statement. ${EPOCHS}, unless \`steps\` is given.`),
  warmup: shared.shape.warmup.default(0.05).describe("Share of the steps over which the rate rises."),
  schedule: shared.shape.schedule.default("linear").describe("How the rate falls after that."),
  train: z
    .enum(["adapter", "sparse"])
    .default("adapter")
    .describe("What learns: adapters, or the whole down projections of `layers`, by default every sixth."),
  replay: shared.shape.replay
    .default(0.5)
    .describe("Share of each step that reviews earlier periods' statements, those being forgotten first."),
  kl: klSettings({ weight: 0.25, batchSize: 1, maxNewTokens: 24 })
    .nullable()
    .prefault({})
    .describe("Protects general skills, by penalising change in the model's replies to anchor prompts. Null for none."),
  writer: writerSettings,
});

export const study = {
  needs: "text",
  reviews: true,
  source: () => "statements",
  writesItsRows: () => true,
  schedule: (settings, rows) =>
    scheduleOf({ ...settings, epochs: settings.epochs ?? EPOCHS }, { default: settings.learningRate }, rows),
  setup(settings, context) {
    if (settings.train === "adapter") return onAdapters.setup(settings, context);
    const layers = settings.layers ?? everySixth(layersWith(context.model, "output"));
    checkLayers(layers, context);
    checkLayersHave("output", layers, context);
    if (layers.length === 0) context.problem("layers", "is [], so nothing would train. List layers, or leave it out.");
    return {
      lora: null,
      ttt: context.inherited,
      tensors: layers.map((layer) => downProjectionOf(context.model, layer)),
    };
  },
  async step({ batch, examples, settings, scratch: deck = NEW_DECK, step, seed, tokenizer }) {
    const reviews = reviewsFor(examples, at(batch, 0).period, deck, {
      count: settings.batchSize - batch.length,
      step,
      seed,
    });
    const chats = [...reviews.examples, ...batch].map((example, row) =>
      recitationOf(example, examples, seedFrom(seed, "cue", step, row), tokenizer),
    );
    const rows = (await Promise.all(chats.map((chat) => chatRows(chat, tokenizer)))).flat();
    const targets = countTargets(rows);
    return {
      rows: weighted(rows),
      counts: { reviews: reviews.examples.length },
      scratchAfter: (losses) =>
        reviewed(
          reviews,
          losses.map((loss) => loss * targets),
          step,
        ),
    };
  },
} satisfies Method<z.output<typeof studySettings>, Deck>;
