// One phase's training, with nothing left to default, and its identity.

import { omit, sum, uniq } from "es-toolkit";
import { anchorSetOf, type FileKind, fileName, scoringOf, summaryOf, trainingScoringOf } from "../../core/manifest.js";
import { type Training, type TrainingIdentity, trainsWeights } from "../../core/plan.js";
import type { ModelConfig } from "../../engines/checkpoint/model-config.js";
import type { PhaseSetup } from "../../engines/contract.js";
import { answerSettingsOf } from "../../evaluate/answer.js";
import { builtInAnchors } from "../../learn/data/anchors.js";
import { teachingOf } from "../../learn/data/demonstrations.js";
import { budgetOf, setupOf } from "../../learn/method.js";
import { anchorSourcesOf, isBalanced, isOnline, klOf, type MethodSettings } from "../../learn/registry.js";
import { digest } from "../../support/files/hash.js";
import { SELECTION_KEYS } from "../selection-settings.js";
import { type Circumstances, checkFitsContext, checkHasSubjects, checkRowsSuit, checkSize } from "./check-training.js";
import { estimate } from "./estimate.js";
import { handsOverAdapter } from "./hand-over.js";
import type { MethodPhase } from "./phases.js";
import { validatingOf, validationHash } from "./validation.js";

export function sourceOf({ method, settings }: MethodPhase): FileKind {
  return method.source?.(settings) ?? "train";
}

/** The most that memory can add to a prompt once these phases have run. */
function memoryAfter(phases: MethodPhase[], model: ModelConfig): number {
  const parts = uniq(phases.flatMap(({ method }) => method.remembers?.part ?? []));
  return sum(
    parts.map((part) =>
      Math.max(
        ...phases.filter(({ method }) => method.remembers?.part === part).map((phase) => budgetOf(phase, model)),
      ),
    ),
  );
}

/** The positions of the cartridge that is in place once these phases have run. */
function prefixAfter(phases: MethodPhase[], model: ModelConfig): number {
  const own = phases.flatMap(
    ({ method, settings }) => setupOf(method, settings, { model, inherited: null, problem() {} }).prefix ?? [],
  );
  return Math.max(model.prefix, ...own);
}

/** Less those that change how a phase runs, but not what it learns. */
function decidingSettings(settings: MethodSettings): object {
  const reflector = "reflector" in settings && { ...settings.reflector, endpoint: settings.reflector.endpoint?.model };
  // The identity has the others in fields of its own.
  const elsewhere = ["saveEvery", "module", "balanceClasses", "kl", "blend", "replayBy", ...SELECTION_KEYS];
  return { ...omit<Record<string, unknown>, string>(settings, elsewhere), reflector };
}

function klIdentity({ settings, path }: MethodPhase, setup: PhaseSetup, around: Circumstances): TrainingIdentity["kl"] {
  const kl = klOf(settings);
  if (!kl) return undefined;
  const { data, model, recipe, problems } = around;
  if (!trainsWeights(setup)) problems.add([...path, "kl"], "is set, but the phase trains no weights. Remove it.");
  const sources = anchorSourcesOf(settings);
  const given = sources === undefined ? undefined : summaryOf(data, fileName(anchorSetOf(sources), "anchors"));
  if ((given?.longestRow ?? 0) + kl.maxNewTokens > model.context)
    problems.add([...path, "kl", "maxNewTokens"], `is ${kl.maxNewTokens}, which passes the model's context. Lower it.`);
  return { ...kl, anchors: given?.content ?? builtInAnchors(kl), seed: recipe.seed };
}

export function trainingOf(phase: MethodPhase, setup: PhaseSetup, parent: string, around: Circumstances): Training {
  const { method, settings, period, module, path } = phase;
  const { recipe, problems, model, data, earlier } = around;
  const file = fileName(period, sourceOf(phase));
  const own = summaryOf(data, file);

  const share = "replay" in settings ? settings.replay : 0;
  const replayed = share > 0 ? uniq(earlier.map((other) => other.period)).filter((other) => other !== period) : [];
  const pool = replayed.map((other) => summaryOf(data, fileName(other, "train")));
  const available = sum(pool.map(({ rows }) => rows));
  const byPeriod = !("replayBy" in settings && settings.replayBy === "row");
  // An equal share for each period may take a small one's rows twice.
  const most = byPeriod && available > 0 ? Infinity : available;
  const drawn = Math.min(most, Math.ceil((own.rows * share) / (1 - share) - 1e-9));
  const rows = own.rows + drawn;
  const tokens = own.tokens + (drawn && (drawn / available) * sum(pool.map((summary) => summary.tokens)));

  // Online, replayed rows join each block as it comes, and add no steps.
  const scheduledRows = isOnline(settings) ? own.rows : rows;
  const scheduled = method.schedule(settings, scheduledRows, (key, message) => problems.add([...path, key], message));
  const schedule = isOnline(settings) ? { ...scheduled, order: "known" as const } : scheduled;
  checkSize(phase, schedule, rows, around);
  const dtype = recipe.checkpoints.dtype === "auto" ? model.dtype : recipe.checkpoints.dtype;
  const budget = budgetOf(phase, model);
  const askingIn = (other: string) => answerSettingsOf(recipe.evaluate, recipe.seed, trainingScoringOf(data, other));
  const validating = validatingOf(phase, schedule, data);
  const kl = klIdentity(phase, setup, around);
  const scorers = [period, ...replayed].map((other) => {
    const scoring = trainingScoringOf(data, other);
    return [
      scoring.scorer,
      scoring.labels,
      scoring.module?.sha256,
      askingIn(other).maxNewTokens,
      ...(scoring.schema ? [scoring.schema] : []),
      ...(scoring.findsResult ? ["findsResult"] : []),
    ];
  });
  const questions = data.files[fileName(period, "online")];
  const teachings = [period, ...replayed].flatMap((other) => {
    const { environment } = scoringOf(data, other);
    return environment && method.episodes === "demonstrations"
      ? [teachingOf(settings, environment.hasSolver).identity]
      : [];
  });
  const rule = teachings.length > 0 ? [teachings, recipe.seed] : method.rule?.(settings);
  const identity: TrainingIdentity = {
    parent,
    rows: own.content,
    maxTokens:
      sourceOf(phase) !== "train" || [period, ...replayed].some((other) => scoringOf(data, other).plainText)
        ? data.maxTokens
        : null,
    schedule,
    setup,
    dtype,
    ...(handsOverAdapter(recipe) && { handOver: "adapter" }),
    ...(drawn > 0 && {
      replay: { from: pool.map(({ content }) => content), rows: drawn, ...(byPeriod && { byPeriod }) },
    }),
    ...(kl && { kl }),
    ...(validating?.patience && {
      stopping: digest([validating, validationHash(period, validating.by, data, recipe)]),
    }),
    ...(isBalanced(settings) && { balanced: true }),
    ...(method.needs !== "text" && {
      rule: digest([decidingSettings(settings), budget, module?.sha256, method.neverAnswers ?? scorers]),
    }),
    ...(rule && { rule: digest([rule, method.readsEarlier?.(settings) && [own.dates, own.subjects, budget]]) }),
    ...(isOnline(settings) && {
      online: digest([questions?.content, questions?.dates, own.dates, askingIn(period), recipe.evaluate.fastWeights]),
    }),
  };

  // A token is at least a character, so a hint's length bounds its tokens. The answer that it shows is a row's at most.
  const feedback = "feedback" in settings && settings.feedback ? settings.feedback.length + settings.feedbackTokens : 0;
  const hint = "hint" in settings ? Math.max(settings.hint.length, feedback) + askingIn(period).maxNewTokens : 0;
  const memory = memoryAfter([...earlier, phase], model);
  checkRowsSuit(phase, setup, [period, ...replayed], around);
  checkHasSubjects(phase, own, around);
  const prefix = prefixAfter([...earlier, phase], model);
  if (budget + hint + prefix > 0) checkFitsContext(phase, { added: memory + hint, prefix }, around);
  const longestRow =
    Math.max(...[own, ...pool].map((summary) => summary.longestRow)) + (sourceOf(phase) === "train" ? memory : 0);
  return {
    id: digest(identity),
    identity,
    settings,
    file,
    rows,
    tokens: Math.round((tokens * schedule.steps) / Math.ceil(scheduledRows / schedule.batchSize)),
    longestRow: scoringOf(data, period).environment ? Math.min(model.context, longestRow) : longestRow,
    period,
    replayed,
    budget,
    module,
    estimate: estimate(
      model,
      setup,
      recipe.engine.kind === "tfjs" && recipe.checkpoints.dtype === "auto" ? "float32" : dtype,
      identity.handOver && around.carried,
    ),
    ...(validating && { validating }),
  };
}
