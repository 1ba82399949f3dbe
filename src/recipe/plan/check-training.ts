// Whether a phase's rows suit its method, and fit the model and the limits.

import { type FileSummary, type Manifest, scoringOf } from "../../core/manifest.js";
import { type Schedule, trainsWeights } from "../../core/plan.js";
import type { PlannedEnvironment } from "../../core/scoring.js";
import type { ModelConfig } from "../../engines/checkpoint/model-config.js";
import type { PhaseSetup } from "../../engines/contract.js";
import { answerSettingsOf } from "../../evaluate/answer.js";
import { teacherSettings } from "../../learn/data/demonstrations.js";
import { isBalanced, isOnline } from "../../learn/registry.js";
import { LIMITS } from "../../support/limits.js";
import type { AddProblem } from "../../support/problems.js";
import { count } from "../../support/words.js";
import type { Draft } from "../read.js";
import type { Carried } from "./estimate.js";
import type { MethodPhase } from "./phases.js";

/** What one phase is planned against. */
export interface PlanContext extends Pick<Draft, "recipe" | "problems"> {
  model: ModelConfig;
  data: Manifest;
  /** The phases before this one. */
  earlier: MethodPhase[];
  carried: Carried;
}

function checkCanPlay(
  { method, settings }: MethodPhase,
  setup: PhaseSetup,
  period: string,
  { rules, hasSolver }: PlannedEnvironment,
  problem: AddProblem,
): void {
  if (!method.episodes || method.readsEarlier?.(settings))
    problem(
      "method",
      `is ${settings.method}, which needs rows, but ${period} is an environment. Use lora, grpo, sdpo, icl, ace or gepa.`,
    );
  else if (rules.actor && trainsWeights(setup))
    problem(
      "method",
      `is ${settings.method}, which trains weights, but ${period} has an actor at an endpoint. Use icl, ace or gepa.`,
    );
  if (Reflect.get(settings, "teacher") === "solver" && !hasSolver)
    problem("teacher", `is solver, but ${period} has none. Give its module solve, or name another teacher.`);
  if (settings.validateBy === "loss") problem("validateBy", `is loss, but ${period} has no right answers. Remove it.`);
}

export function checkRowsSuit(
  phase: MethodPhase,
  setup: PhaseSetup,
  periods: string[],
  summary: FileSummary,
  { data, problems }: PlanContext,
): void {
  const { method, settings, path } = phase;
  const problem = problems.within(path);
  const needs = (what: string): void => problem("method", `is ${settings.method}, which needs ${what}`);
  const readsEarlier = method.readsEarlier?.(settings);
  for (const period of periods) {
    const { scorer, plainText, environment } = scoringOf(data, period);
    if (environment) checkCanPlay(phase, setup, period, environment, problem);
    // Memory enters a chat, and plain text has none.
    else if (!plainText && readsEarlier && !trainsWeights(setup))
      needs(`plain text with these settings, but ${period} has questions. Set data.target: text.`);
    else if (plainText && !trainsWeights(setup) && !readsEarlier && !method.onlyIndexes)
      needs(`questions with answers, but ${period} trains on plain text. Use a method that trains weights there.`);
    else if (plainText && scorer !== "loss" && isOnline(settings))
      problem("online", `is true, but ${period} has plain text that its scorer can't score. Remove it.`);
    else if (!plainText && scorer === "loss" && method.needs === "rewards")
      needs(`its answers scored, but ${period} has the loss scorer. Change one of them.`);
  }
  const teacherKey = Object.keys(teacherSettings.shape).find((key) => key in settings);
  if (teacherKey && !periods.some((period) => scoringOf(data, period).environment))
    problem(teacherKey, `is set, but ${phase.period} isn't an environment. Remove it.`);
  if (isBalanced(settings) && !scoringOf(data, phase.period).labels)
    problem("balanceClasses", `is true, but the answers of ${phase.period} aren't classes. Remove it.`);
  if (readsEarlier && !summary.subjects)
    problems.add(path, "reads each company's earlier filings, but its rows have no companies or dates. Use filings.");
}

/** A row is never cut to make room, since the stateless model must be asked the very same question. */
export function checkFitsContext(
  phase: MethodPhase,
  { added: toPrompt, prefix }: Record<"added" | "prefix", number>,
  { data, model, recipe, problems }: PlanContext,
): void {
  // A prefix comes before plain text too.
  const added = toPrompt + prefix;
  const chats = Object.entries(data.files).filter(([file]) => {
    const [period = "", kind = ""] = file.split("/");
    // An episode's history is shortened to fit.
    return !data.scoring[period]?.environment && (prefix > 0 || !/corpus|cumulative/.test(kind));
  });
  const longest = Math.max(...chats.map(([, { longestRow }]) => longestRow));
  const { maxNewTokens } = answerSettingsOf(recipe.evaluate, recipe.seed, scoringOf(data, phase.period));
  if (added === 0 || longest + added + maxNewTokens <= model.context) return;
  const sizes = `rows of ${count(longest)} and answers of ${maxNewTokens}, but the model's context is ${count(model.context)}`;
  problems.add(
    phase.path,
    `adds up to ${count(added)} tokens to ${sizes}. Lower data.maxTokens${phase.method.remembers ? " or memoryTokens" : ""}${prefix > 0 ? " or the cartridge's positions" : ""}.`,
  );
}

/** Every step's batch is laid out before the first, and every step is kept in each saved state. */
export function checkSize({ path }: MethodPhase, schedule: Schedule, rows: number, { problems }: PlanContext): void {
  const { steps, batchSize } = schedule;
  if (steps <= LIMITS.steps && steps * Math.min(batchSize, rows) <= LIMITS.rowsRead) return;
  const limits = `${count(LIMITS.steps)} steps, and ${count(LIMITS.rowsRead)} rows over all of them`;
  problems.add(path, `takes ${count(steps)} steps, but the limits of a phase are ${limits}. Lower epochs or steps.`);
}
