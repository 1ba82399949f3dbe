// One phase's training, with nothing left to default, and its identity.

import { omit, sum, sumBy, uniq } from "es-toolkit";
import {
  anchorSetOf,
  type FileKind,
  fileName,
  type Manifest,
  outdatedBy,
  scoringOf,
  summaryOf,
  trainingScoringOf,
} from "../../core/manifest.js";
import { type Training, type TrainingIdentity, trainsWeights } from "../../core/plan.js";
import type { ModelConfig } from "../../engines/checkpoint/model-config.js";
import type { PhaseSetup } from "../../engines/contract.js";
import { answerSettingsOf } from "../../evaluate/answer.js";
import { builtInAnchors } from "../../learn/data/anchors.js";
import { teachingOf } from "../../learn/data/demonstrations.js";
import { budgetOf, setupOf } from "../../learn/method.js";
import { anchorSourcesOf, isBalanced, isOnline, klOf, type MethodSettings } from "../../learn/registry.js";
import { digest } from "../../support/files/hash.js";
import { taskKindOf } from "../../tasks/kinds.js";
import { type Recipe, SELECTION_KEYS } from "../schema.js";
import { checkFitsContext, checkRowsSuit, checkSize, type PlanContext } from "./check-training.js";
import { estimate } from "./estimate.js";
import { handsOverAdapter } from "./hand-over.js";
import type { MethodPhase } from "./phases.js";
import { validatingOf, validationHash } from "./validation.js";
import { writerHash } from "./writers.js";

export function sourceOf({ method, settings }: MethodPhase): FileKind {
  return method.source?.(settings) ?? "train";
}

/** The most tokens that memory can add to a prompt once these phases have run: each part's largest budget, summed. */
function memoryAfter(phases: MethodPhase[], model: ModelConfig): number {
  const budgets = new Map<string, number>();
  for (const phase of phases) {
    const part = phase.method.remembers?.part;
    if (part) budgets.set(part, Math.max(budgets.get(part) ?? 0, budgetOf(phase, model)));
  }
  return sum([...budgets.values()]);
}

/** The positions of the cartridge that is in place once these phases have run. */
function prefixAfter(phases: MethodPhase[], model: ModelConfig): number {
  const prefixes = phases.flatMap(
    ({ method, settings }) => setupOf(method, settings, { model, inherited: null, problem() {} }).prefix ?? [],
  );
  return Math.max(model.prefix, ...prefixes);
}

/** The settings that decide what a phase learns, without those that change only how it runs. */
function decidingSettings(settings: MethodSettings): object {
  const reflector = "reflector" in settings && { ...settings.reflector, endpoint: settings.reflector.endpoint?.model };
  // `saveEvery` decides nothing, and the other keys reach the identity by other fields.
  const elsewhere = ["saveEvery", "module", "writer", "balanceClasses", "kl", "blend", "replayBy", ...SELECTION_KEYS];
  return { ...omit<Record<string, unknown>, string>(settings, elsewhere), reflector };
}

function klIdentity({ settings, path }: MethodPhase, setup: PhaseSetup, context: PlanContext): TrainingIdentity["kl"] {
  const kl = klOf(settings);
  if (!kl) return undefined;
  const { data, model, recipe, problems } = context;
  if (!trainsWeights(setup)) problems.add([...path, "kl"], "is set, but the phase trains no weights. Remove it.");
  const sources = anchorSourcesOf(settings);
  const userAnchors = sources === undefined ? undefined : summaryOf(data, fileName(anchorSetOf(sources), "anchors"));
  if ((userAnchors?.longestRow ?? 0) + kl.maxNewTokens > model.context)
    problems.add([...path, "kl", "maxNewTokens"], `is ${kl.maxNewTokens}, which passes the model's context. Lower it.`);
  return { ...kl, anchors: userAnchors?.content ?? builtInAnchors(kl), seed: recipe.seed };
}

/** The earlier periods that a phase replays, and the rows and tokens that it draws from them. */
function replayOf(phase: MethodPhase, phaseRows: number, { data, earlier }: PlanContext) {
  const { method, settings, period } = phase;
  const share = "replay" in settings ? settings.replay : 0;
  const periods = share > 0 ? uniq(earlier.map((other) => other.period)).filter((other) => other !== period) : [];
  const files = periods.map((other) => summaryOf(data, fileName(other, method.reviews ? sourceOf(phase) : "train")));
  const available = sumBy(files, ({ rows }) => rows);
  const byPeriod = !method.reviews && !("replayBy" in settings && settings.replayBy === "row");
  // An equal share for each period, or a method's own choice, may take a row twice.
  const most = (byPeriod || method.reviews) && available > 0 ? Infinity : available;
  const rows = Math.min(most, Math.ceil((phaseRows * share) / (1 - share) - 1e-9));
  const tokens = rows && (rows / available) * sumBy(files, (file) => file.tokens);
  return { periods, files, byPeriod, rows, tokens };
}

export function trainingOf(phase: MethodPhase, setup: PhaseSetup, parent: string, context: PlanContext): Training {
  const { method, settings, period, module, writer, path } = phase;
  const { recipe, problems, model, data, earlier } = context;
  const source = sourceOf(phase);
  const file = fileName(period, source);
  const summary = summaryOf(data, file);
  const replay = replayOf(phase, summary.rows, context);
  const outdated = replay.rows > 0 ? outdatedBy(data, period) : [];
  const periods = [period, ...replay.periods];
  const rows = summary.rows + replay.rows;
  const { addedTokens = 0 } = method;
  const tokens = summary.tokens + replay.tokens + rows * addedTokens;

  // Online, replayed rows join each block as it comes, and add no steps.
  const scheduledRows = isOnline(settings) ? summary.rows : rows;
  const scheduled = method.schedule(settings, scheduledRows, problems.within(path));
  const schedule = isOnline(settings) ? { ...scheduled, order: "known" as const } : scheduled;
  checkSize(phase, schedule, rows, context);
  const dtype = recipe.checkpoints.dtype === "auto" ? model.dtype : recipe.checkpoints.dtype;
  const savedDtype = recipe.engine.kind === "tfjs" && recipe.checkpoints.dtype === "auto" ? "float32" : dtype;
  const budget = budgetOf(phase, model);
  const answerSettingsIn = (other: string) =>
    answerSettingsOf(recipe.evaluate, recipe.seed, trainingScoringOf(data, other));
  const validating = validatingOf(phase, schedule, data);
  const kl = klIdentity(phase, setup, context);
  const scorers = periods.map((other) => {
    const scoring = trainingScoringOf(data, other);
    return [
      scoring.scorer,
      scoring.labels,
      scoring.module?.sha256,
      answerSettingsIn(other).maxNewTokens,
      ...(scoring.schema ? [scoring.schema] : []),
      ...(scoring.findsResult ? ["findsResult"] : []),
      ...(scoring.replyWords ? [{ replyWords: scoring.replyWords }] : []),
    ];
  });
  const questions = data.files[fileName(period, "online")];
  const teachings = periods.flatMap((other) => {
    const { environment } = scoringOf(data, other);
    return environment && method.episodes === "demonstrations"
      ? [teachingOf(settings, environment.hasSolver).identity]
      : [];
  });
  const rule = teachings.length > 0 ? [teachings, recipe.seed] : method.rule?.(settings);
  const identity: TrainingIdentity = {
    parent,
    rows: summary.content,
    maxTokens: source !== "train" || periods.some((other) => scoringOf(data, other).plainText) ? data.maxTokens : null,
    schedule,
    setup,
    dtype,
    ...(handsOverAdapter(recipe) && { handOver: "adapter" }),
    ...(replay.rows > 0 && {
      replay: {
        from: replay.files.map(({ content }) => content),
        rows: replay.rows,
        ...(method.reviews && { isChosen: true }),
        ...(replay.byPeriod && { byPeriod: replay.byPeriod }),
      },
    }),
    ...(outdated.length > 0 && { outdated: digest(outdated) }),
    ...(kl && { kl }),
    ...(writer && { writer: writerHash(writer, periods, data, recipe.seed) }),
    ...(validating?.patience && {
      stopping: digest([validating, validationHash(period, validating.by, data, recipe)]),
    }),
    ...(isBalanced(settings) && { balanced: true }),
    ...(method.needs !== "text" && {
      rule: digest([decidingSettings(settings), budget, module?.sha256, method.neverAnswers ?? scorers]),
    }),
    ...(rule && { rule: digest([rule, method.readsEarlier?.(settings) && [summary.dates, summary.subjects, budget]]) }),
    ...(isOnline(settings) && {
      online: digest([
        questions?.content,
        questions?.dates,
        summary.dates,
        answerSettingsIn(period),
        recipe.evaluate.fastWeights,
      ]),
    }),
  };

  // A token is at least a character, so a hint's length bounds its tokens. The answer that it shows is a row's at most.
  const feedback = "feedback" in settings && settings.feedback ? settings.feedback.length + settings.feedbackTokens : 0;
  const hint =
    "hint" in settings ? Math.max(settings.hint.length, feedback) + answerSettingsIn(period).maxNewTokens : 0;
  const memory = memoryAfter([...earlier, phase], model);
  checkRowsSuit(phase, setup, periods, summary, context);
  const prefix = prefixAfter([...earlier, phase], model);
  if (budget + hint + prefix > 0) checkFitsContext(phase, { added: memory + hint, prefix }, context);
  const longestRow =
    Math.max(...[summary, ...replay.files].map((file) => file.longestRow)) +
    (source === "train" ? memory : addedTokens);
  return {
    id: digest(identity),
    identity,
    settings,
    file,
    rows,
    tokens: Math.round((tokens * schedule.steps) / Math.ceil(scheduledRows / schedule.batchSize)),
    longestRow: scoringOf(data, period).environment ? Math.min(model.context, longestRow) : longestRow,
    period,
    replayed: replay.periods,
    ...(outdated.length > 0 && { outdated }),
    budget,
    module,
    ...(writer && { writer }),
    estimate: estimate(model, setup, savedDtype, identity.handOver && context.carried),
    ...(validating && { validating }),
    ...(method.onlyIndexes && { onlyIndexes: true }),
  };
}

/**
 * The mean length of a phase's training rows or of its period's prompts, whichever is shorter. It reads no later period
 * and not `evaluate.periods`, so that changing those leaves a finished phase's identity alone.
 */
export function rowTokensOf(phase: MethodPhase, data: Manifest, recipe: Recipe): number {
  function meanOf(kind: FileKind): number {
    const { tokens, rows } = summaryOf(data, fileName(phase.period, kind));
    return tokens > 0 ? tokens / rows : Infinity;
  }
  // Training text doesn't show how long the prompts are.
  const promptTokens = scoringOf(data, phase.period).plainText
    ? (taskKindOf(recipe).textPromptTokens?.(recipe) ?? meanOf("eval"))
    : meanOf("train");
  return Math.min(meanOf(sourceOf(phase)), promptTokens);
}
