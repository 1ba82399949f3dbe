// Cued recitation: the model learns to recite the statement that a question's words point to.

import { meanBy } from "es-toolkit";
import { z } from "zod";
import { writerSettings } from "../../core/generate/writer.js";
import type { Example } from "../../core/learner.js";
import { chatRows } from "../../core/rows.js";
import { namingOf } from "../../core/statements.js";
import { downProjectionOf } from "../../engines/checkpoint/model-config.js";
import { layersWith } from "../../engines/checkpoint/model-shape.js";
import type { TrainingRow } from "../../engines/contract.js";
import { at } from "../../support/lists.js";
import { seedFrom, shuffled } from "../../support/random.js";
import { adapterSettings, onAdapters } from "../adapters.js";
import { Recitations } from "../data/recitations.js";
import { type Deck, NEW_DECK, reviewed, reviewsFor } from "../data/reviews.js";
import { countTargets, weighted } from "../losses/likelihood.js";
import { checkLayers, checkLayersHave, everySixth, type Method, type PenaltyScale } from "../method.js";
import { klSettings, SOFT_TARGETS, saveEvery, scheduleOf } from "../schedule.js";

const EPOCHS = 12;

const shared = adapterSettings(8e-4, 4).omit({ balanceClasses: true, replayBy: true });

/** A note's cue may name no subject or time, so it looks like any question and needs a stronger penalty beside it. */
const NOTE_PENALTY: PenaltyScale = { weight: 15, batchSize: 3 };
const BESIDE_NOTES = "times this beside documents whose titles have no year or version.";

const kl = klSettings({ weight: 0.2, batchSize: 1, maxNewTokens: 24 });
const protection = kl.extend({
  weight: kl.shape.weight.describe(`Of the penalty. It is ${NOTE_PENALTY.weight} ${BESIDE_NOTES}`),
  batchSize: kl.shape.batchSize.describe(`Anchors per step. There are ${NOTE_PENALTY.batchSize} ${BESIDE_NOTES}`),
  // Cues have none, so a system message would be the easiest way to tell an anchor from a cue.
  systemMessages: kl.shape.systemMessages.default(false).describe("Whether the anchors keep their system messages."),
  // The exact penalty's gradient is several times the recitations', and crowds them out.
  softTargets: kl.shape.softTargets.default(true).describe(SOFT_TARGETS),
  most: kl.shape.most.default(96).describe("Most anchors that are used."),
});

export const studySettings = shared.extend({
  method: z.literal("study").describe("Cued recitation of documents' statements, for questions with no text in view."),
  epochs: shared.shape.epochs.describe(`Cues for each new statement. ${EPOCHS}, unless \`steps\` is given.`),
  rank: shared.shape.rank.default(64).describe("Of each adapter."),
  saveEvery: saveEvery(500),
  warmup: shared.shape.warmup.default(0.05).describe("Share of the steps over which the rate rises."),
  schedule: shared.shape.schedule.default("linear").describe("How the rate falls after that."),
  train: z
    .enum(["adapter", "sparse"])
    .default("adapter")
    .describe("What learns: adapters, or the whole down projections of `layers`, by default every sixth."),
  replay: shared.shape.replay
    .default(0.5)
    .describe("Share of each step that reviews earlier periods' statements, those being forgotten first."),
  kl: protection
    .nullable()
    .prefault({})
    .describe("Protects general skills, by penalising change in the model's replies to anchor prompts. Null for none."),
  writer: writerSettings,
});

interface Material {
  recitations: Recitations;
  /** The earlier periods' statements, in the order of the phase's sweep. */
  pool: Example[];
}

/** Kept for as long as a phase's examples are. */
const materials = new WeakMap<Example[], Material>();

function materialOf(examples: Example[], period: string, seed: number): Material {
  const material = materials.get(examples) ?? {
    recitations: new Recitations(examples.flatMap(({ statement }) => statement ?? [])),
    pool: shuffled(
      examples.filter((example) => example.period !== period),
      seed,
      "sweep",
    ),
  };
  materials.set(examples, material);
  return material;
}

/** The opening of a reply chooses the statement, which is harder to learn than the rest of it. */
const OPENING = { tokens: 12, weight: 3 };

function withOpeningStressed(row: TrainingRow): TrainingRow {
  if (!("targets" in row)) return row;
  const weights = row.targets.weights.map((weight, place) =>
    place < OPENING.tokens ? OPENING.weight * weight : weight,
  );
  return { ...row, targets: { ...row.targets, weights } };
}

/** The penalty grows with the share of a step's statements that come from notes. */
function penaltyScaleOf(studied: Example[]): PenaltyScale {
  const scaleOf = (setting: keyof PenaltyScale): number =>
    meanBy(studied, ({ statement }) => (statement && namingOf(statement).edition ? 1 : NOTE_PENALTY[setting]));
  return { weight: scaleOf("weight"), batchSize: scaleOf("batchSize") };
}

export const study = {
  needs: "text",
  reviews: true,
  // A chat template with its default system message, a cue, a heading, and a share of the anchors.
  addedTokens: 65,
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
    const { recitations, pool } = materialOf(examples, at(batch, 0).period, seed);
    const reviews = reviewsFor(deck, { poolSize: pool.length, count: settings.batchSize - batch.length, step });
    const studied = [...reviews.indexes.map((index) => at(pool, index)), ...batch];
    const chats = studied.map((example, row) =>
      recitations.chatFor(example, seedFrom(seed, "cue", step, row), tokenizer),
    );
    const rows = (await Promise.all(chats.map((chat) => chatRows(chat, tokenizer)))).flat();
    const targets = countTargets(rows);
    return {
      rows: weighted(rows).map(withOpeningStressed),
      penaltyScale: penaltyScaleOf(studied),
      counts: { reviews: reviews.indexes.length },
      scratchAfter: (losses) =>
        reviewed(
          reviews,
          losses.map((loss) => loss * targets),
          step,
        ),
    };
  },
} satisfies Method<z.output<typeof studySettings>, Deck>;
