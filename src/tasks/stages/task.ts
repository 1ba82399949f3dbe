// Stages as a task: separate skills in the recipe's order, judged on all that has been learned.

import { group } from "d3-array";
import { z } from "zod";
import type { FileKind } from "../../core/manifest.js";
import type { ChatLine } from "../../core/rows.js";
import { LEARNED } from "../../gain/verdict/protocols.js";
import type { Job } from "../../support/job.js";
import type { Path } from "../../support/problems.js";
import { counted, shown } from "../../support/words.js";
import { readEnvironment } from "../environments/stage.js";
import { refuseFilingSettings } from "../filing-settings.js";
import { dropsOverlap } from "../filings/prepare/overlap.js";
import type { Checked, Stop, TaskKind, TaskRequest, TaskSettings } from "../kind.js";
import { containsScoring, containsWarnings } from "../scoring/contains.js";
import { faultsOfClasses } from "../scoring/scorer.js";
import { placeText } from "../sources.js";
import { type Asked, checkAnchors } from "./anchors.js";
import { dropOverlap, finderAmong } from "./overlap.js";
import { resolveStagePaths, type StageSettings, stageEntries, stageInputs, stageSettings } from "./settings.js";
import { readStage, type Stage } from "./stage.js";
import { writeStages } from "./write.js";

type StagesRecipe = TaskSettings & { stages?: StageSettings[] | undefined };

/** A stage is read only if none of these keys has a problem. */
const SOURCE_KEYS = ["train", "eval", "task", "environment", "scorer", "labels"];

function overlapWarnings(stages: (Stage & { path: Path })[], { recipe, problems }: TaskRequest): string[] {
  const isTrained = finderAmong(stages.flatMap(({ train, validation }) => [...train, ...validation]));
  const isSetAside = finderAmong(stages.flatMap(({ validation }) => validation));
  return stages.flatMap(({ name, path, eval: heldOut }) => {
    const deciding = path[0] === "probes" && heldOut.find(isSetAside)?.row;
    if (deciding)
      problems.add(
        [...path, "eval"],
        `has a row that is also a validation row, in ${deciding.file}. A probe may choose no setting, so remove it.`,
      );
    const overlapping = heldOut.filter(isTrained);
    const first = overlapping[0]?.row;
    if (!first) return [];
    const what = `${counted(overlapping.length, "held-out row")} that the training data has too, first ${placeText(first.file, first.place)}`;
    if (recipe.data.allowOverlap) return `${name} has ${what}.`;
    problems.add(
      [...path, "eval"],
      `has ${what}. Remove them, or set data.allowOverlap: true if recall is what you measure.`,
    );
    return [];
  });
}

function withContainsSettings(stage: Stage, replyWords: number | undefined): Stage {
  if (stage.scoring.scorer !== "contains") return stage;
  const questions = stage.eval.flatMap(({ lines }) => lines.map(({ value }) => value as ChatLine));
  return {
    ...stage,
    scoring: { ...stage.scoring, ...containsScoring({ replyWords }) },
    warnings: [...stage.warnings, ...containsWarnings(stage.name, questions, replyWords)],
  };
}

/** The files that a phase needs, besides its stage's held-out rows. */
function filesFor({ period, source, online }: Stop, { data, evaluate }: TaskSettings) {
  if (!source) return [];
  const kinds: FileKind[] = data.validation === undefined ? ["train", source] : ["train", "validation", source];
  if (online) kinds.push("online");
  if (source !== "train" && evaluate.lossDocuments > 0) kinds.push("eval-corpus");
  return kinds.map((kind) => ({ period, kind }));
}

/** Reads the recipe's stages, if it has any, and its probes. No anchor may be among `asked`, another kind's questions. */
async function checkStages(request: TaskRequest<StagesRecipe>, job: Job, asked?: Asked): Promise<Checked> {
  const { recipe, problems, stops, model, maxTokens } = request;
  const entries = stageEntries(recipe);
  for (const [, ...repeats] of group(entries, ({ settings }) => settings.name.toLowerCase()).values()) {
    for (const { settings, path } of repeats)
      problems.add([...path, "name"], `is ${settings.name}, as is another stage's or probe's. Change one.`);
  }
  const shape = model && { tokenizer: model.tokenizer, maxTokens };
  const stages: (Stage & { path: Path })[] = [];
  for (const { settings, path } of entries) {
    if (!shape || SOURCE_KEYS.some((key) => problems.has([...path, key]))) continue;
    const isProbe = path[0] === "probes";
    // data.eval caps only stages. A probe keeps all its rows.
    const data = isProbe ? { ...recipe.data, eval: undefined } : recipe.data;
    const stage = await problems.catching(path, () =>
      settings.environment
        ? readEnvironment(settings, settings.environment, { ...recipe, data }, { maxTokens, isProbe }, job)
        : readStage(settings, data, recipe.seed, shape, job),
    );
    const replyWords = settings.replyWords ?? recipe.evaluate.replyWords;
    if (stage) stages.push({ ...withContainsSettings(stage, replyWords), path });
  }
  for (const { period, periodPath, source } of stops) {
    if (source && stages.some(({ name, train, cases }) => name === period && (cases?.train ?? train).length === 0))
      problems.add(periodPath, `has ${period}, which has no training rows. Give that stage train.`);
  }
  if (dropsOverlap(recipe.data)) dropOverlap(stages);
  for (const { path } of stages.filter((stage) => !stage.cases && stage.eval.length === 0)) {
    const remedy = "Give it others, or set data.allowOverlap: true if recall is what you measure.";
    problems.add([...path, "eval"], `has only rows that the training data has too. ${remedy}`);
  }
  const dropped = stages.flatMap(({ name, dropped }) =>
    [...group(dropped, ({ reason }) => reason)].map(
      ([reason, rows]) => `Dropped ${counted(rows.length, "row")} of ${name}: ${reason}.`,
    ),
  );
  const unclear: string[] = [];
  for (const { name, scoring } of stages.filter((stage) => stage.scoring.scorer === "label")) {
    const faults = model ? await faultsOfClasses(scoring, model.tokenizer) : [];
    if (scoring.labels?.length === 1) faults.push(`Its only label is ${shown(scoring.labels[0])}.`);
    unclear.push(...faults.map((fault) => `The labels of ${name} can't show a gain. ${fault}`));
  }
  const { lossDocuments } = recipe.evaluate;
  const anchors = shape ? await checkAnchors(request, stages, shape, job, asked) : { sets: {}, warnings: [] };
  return {
    evalSets: stages.map(({ name }) => name),
    timeline: recipe.stages?.map(({ name }) => name) ?? [],
    warnings: [
      ...dropped,
      ...unclear,
      ...stages.flatMap(({ warnings }) => warnings),
      ...anchors.warnings,
      ...(dropsOverlap(recipe.data) ? [] : overlapWarnings(stages, request)),
    ],
    async write(folder) {
      if (!shape) throw problems.error();
      const wanted = stops.flatMap((stop) => filesFor(stop, recipe));
      return writeStages(folder, stages, anchors.sets, wanted, { ...shape, lossDocuments });
    },
  };
}

/** The probes and anchors of a recipe whose periods are of another kind. */
export async function checkProbes(request: TaskRequest, job: Job, asked?: Asked): Promise<Checked> {
  const checked = await checkStages({ ...request, stops: [] }, job, asked);
  // The manifest counts the filings or documents read, and a probe's rows are neither.
  return { ...checked, write: async (folder) => ({ ...(await checked.write(folder)), read: 0 }) };
}

export function checkProbeNames({ recipe, problems }: TaskRequest, timeline: string[]): void {
  for (const [place, { name }] of recipe.probes.entries()) {
    if (timeline.includes(name)) problems.add(["probes", place, "name"], `is ${name}, as is a period's. Change it.`);
  }
}

const isTrainable = ({ train, task, environment }: StageSettings): boolean => Boolean(train ?? task ?? environment);

const namesOf = ({ stages = [] }: StagesRecipe): string[] => stages.map(({ name }) => name);

export const stagesTask = {
  name: "stages" as const,
  settings: z.array(stageSettings).min(1).optional().describe("Any stream of tasks, in order, in place of filings."),
  protocol: LEARNED,
  noun: "row",
  hasCompanies: false,
  keys: ["stage", "stages"],
  description: "stages",
  examplePlace: (recipe) => `stage: ${namesOf(recipe)[0]}`,
  periodNamed: (name, recipe) =>
    namesOf(recipe).includes(String(name))
      ? { period: String(name) }
      : { fault: `the stages are ${namesOf(recipe).join(", ")}. Name one of those.` },
  isBefore: (period, other, recipe) => namesOf(recipe).indexOf(period) < namesOf(recipe).indexOf(other),
  resolvePaths: (recipe, baseFolderOf) =>
    recipe.stages ? { ...recipe, stages: resolveStagePaths(recipe.stages, "stages", baseFolderOf) } : recipe,
  inputs: ({ stages = [] }) => stageInputs(stages),
  actorOf: (periods, { stages }) =>
    stages?.find(({ name, actor }) => actor && (periods === "all" || periods.includes(name)))?.actor,
  open: ({ recipe, problems }, job) => ({
    periods: async () => recipe.stages?.filter(isTrainable).map(({ name }) => name) ?? [],
    async check(request) {
      refuseFilingSettings(request, "stages");
      if (recipe.evaluate.periods)
        problems.add(["evaluate", "periods"], "is for filings, but the recipe has stages. Remove it.");
      if (!request.model) throw problems.error();
      return [await checkStages(request, job)];
    },
  }),
} satisfies TaskKind<StagesRecipe>;
