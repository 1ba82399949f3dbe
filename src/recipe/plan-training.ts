// One phase's training, with nothing left to default, and its identity.

import { sum, uniq } from "es-toolkit";
import { type FileKind, fileName, type Manifest, scoringOf, summaryOf } from "../core/manifest.js";
import { type Identity, type Schedule, type Training, trainsWeights } from "../core/plan.js";
import type { PhaseSetup } from "../engines/contract.js";
import type { ModelConfig } from "../engines/model-config.js";
import { askingOf } from "../evaluate/answer.js";
import { isBalanced, isOnline, type MethodSettings } from "../learn/registry.js";
import { digest } from "../support/hash.js";
import { LIMITS } from "../support/limits.js";
import { count } from "../support/words.js";
import { estimate } from "./estimate.js";
import type { MethodPhase } from "./phases.js";
import type { Draft } from "./read.js";

export interface Circumstances extends Pick<Draft, "recipe" | "problems"> {
  model: ModelConfig;
  data: Manifest;
  /** The phases before this one. */
  earlier: MethodPhase[];
}

export function sourceOf({ method, settings }: MethodPhase): FileKind {
  return method.source?.(settings) ?? "train";
}

function budgetOf({ method, settings }: MethodPhase, model: ModelConfig): number {
  return Reflect.get(settings, "memoryTokens") ?? Math.floor(method.remembers?.tokens(model.context) ?? 0);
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

/** Less those that change how a phase runs, but not what it learns. */
function decidingSettings(settings: MethodSettings): object {
  const reflector = "reflector" in settings && { ...settings.reflector, endpoint: settings.reflector.endpoint?.model };
  return { ...settings, reflector, saveEvery: undefined, module: undefined, balanceClasses: undefined };
}

function checkRowsSuit(
  phase: MethodPhase,
  setup: PhaseSetup,
  periods: string[],
  { data, problems }: Circumstances,
): void {
  const { method, settings, path } = phase;
  const problem = (needs: string): void =>
    problems.add([...path, "method"], `is ${settings.method}, which needs ${needs}`);
  for (const period of periods) {
    const { scorer, plainText } = scoringOf(data, period);
    // Memory enters a chat, and plain text has none.
    if (plainText && !trainsWeights(setup))
      problem(`questions with answers, but ${period} trains on plain text. Use a method that trains weights there.`);
    else if (plainText && scorer !== "loss" && isOnline(settings))
      problems.add(
        [...path, "online"],
        `is true, but ${period} has plain text that its scorer can't score. Remove it.`,
      );
    else if (!plainText && scorer === "loss" && method.needs === "rewards")
      problem(`its answers scored, but ${period} has the loss scorer. Change one of them.`);
  }
  if (isBalanced(settings) && !scoringOf(data, phase.period).labels)
    problems.add([...path, "balanceClasses"], `is true, but the answers of ${phase.period} aren't classes. Remove it.`);
}

/** A row is never cut to make room, since the stateless model must be asked the very same question. */
function checkFitsContext(phase: MethodPhase, added: number, { data, model, recipe, problems }: Circumstances): void {
  const chats = Object.entries(data.files).filter(([file]) => !/corpus|cumulative/.test(file.split("/")[1] ?? ""));
  const longest = Math.max(...chats.map(([, { longestRow }]) => longestRow));
  const { maxNewTokens } = askingOf(recipe.evaluate, recipe.seed, scoringOf(data, phase.period));
  if (added === 0 || longest + added + maxNewTokens <= model.context) return;
  const sizes = `rows of ${count(longest)} and answers of ${maxNewTokens}, but the model's context is ${count(model.context)}`;
  problems.add(
    phase.path,
    `adds up to ${count(added)} tokens to ${sizes}. Lower data.maxTokens${phase.method.remembers ? " or memoryTokens" : ""}.`,
  );
}

/** Every step's batch is laid out before the first, and every step is kept in each saved state. */
function checkSize(
  { path }: MethodPhase,
  { steps, batchSize }: Schedule,
  rows: number,
  { problems }: Circumstances,
): void {
  if (steps <= LIMITS.steps && steps * Math.min(batchSize, rows) <= LIMITS.rowsRead) return;
  const limits = `${count(LIMITS.steps)} steps, and ${count(LIMITS.rowsRead)} rows over all of them`;
  problems.add(path, `takes ${count(steps)} steps, but the limits of a phase are ${limits}. Lower epochs or steps.`);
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
  const drawn = Math.min(available, Math.ceil((own.rows * share) / (1 - share) - 1e-9));
  const rows = own.rows + drawn;
  const tokens = own.tokens + (drawn && (drawn / available) * sum(pool.map((summary) => summary.tokens)));

  const scheduled = method.schedule(settings, rows, (key, message) => problems.add([...path, key], message));
  const schedule = isOnline(settings) ? { ...scheduled, order: "known" as const } : scheduled;
  checkSize(phase, schedule, rows, around);
  const dtype = recipe.checkpoints.dtype === "auto" ? model.dtype : recipe.checkpoints.dtype;
  const budget = budgetOf(phase, model);
  const askingIn = (other: string) => askingOf(recipe.evaluate, recipe.seed, scoringOf(data, other));
  const scorers = [period, ...replayed].map((other) => {
    const scoring = scoringOf(data, other);
    return [scoring.scorer, scoring.labels, scoring.module?.sha256, askingIn(other).maxNewTokens];
  });
  const questions = data.files[fileName(period, "online")];
  const identity: Identity = {
    parent,
    rows: own.content,
    maxTokens:
      sourceOf(phase) !== "train" || [period, ...replayed].some((other) => scoringOf(data, other).plainText)
        ? data.maxTokens
        : null,
    schedule,
    setup,
    dtype,
    ...(drawn > 0 && { replay: { from: pool.map(({ content }) => content), rows: drawn } }),
    ...(isBalanced(settings) && { balanced: true }),
    ...(method.needs !== "text" && {
      rule: digest([decidingSettings(settings), budget, module?.sha256, method.neverAnswers ?? scorers]),
    }),
    ...(isOnline(settings) && {
      online: digest([questions?.content, questions?.dates, own.dates, askingIn(period), recipe.evaluate.fastWeights]),
    }),
  };

  // A token is at least a character, so a hint's length bounds its tokens. The answer that it shows is a row's at most.
  const hint = "hint" in settings ? settings.hint.length + askingIn(period).maxNewTokens : 0;
  const memory = memoryAfter([...earlier, phase], model);
  checkRowsSuit(phase, setup, [period, ...replayed], around);
  if (budget + hint > 0) checkFitsContext(phase, memory + hint, around);
  return {
    id: digest(identity),
    identity,
    settings,
    file,
    rows,
    tokens: Math.round((tokens * schedule.steps) / Math.ceil(rows / schedule.batchSize)),
    longestRow:
      Math.max(...[own, ...pool].map(({ longestRow }) => longestRow)) + (sourceOf(phase) === "train" ? memory : 0),
    period,
    replayed,
    budget,
    module,
    estimate: estimate(model, setup, dtype),
  };
}
