// Stages as a task: separate skills in the recipe's order, judged on all that has been learned.

import { group } from "d3-array";
import { z } from "zod";
import type { FileKind } from "../../core/manifest.js";
import { LEARNED } from "../../gain/verdict/protocols.js";
import { FORMER_DEFAULTS } from "../../store/former-defaults.js";
import { digest } from "../../support/files/hash.js";
import type { Job } from "../../support/job.js";
import type { Path } from "../../support/problems.js";
import { counted, shown } from "../../support/words.js";
import { readEnvironment } from "../environments/stage.js";
import { dropsOverlap } from "../filings/prepare/overlap.js";
import { promptSettings } from "../filings/prepare/prompt.js";
import { dataSettings } from "../filings/settings.js";
import type { Checked, Stop, TaskKind, TaskRequest, TaskSettings } from "../kind.js";
import { faultsOfClasses } from "../scoring/scorer.js";
import { checkAnchors, writeAnchors } from "./anchors.js";
import type { Shape } from "./lines.js";
import { dropOverlap, finderAmong } from "./overlap.js";
import { resolveStagePaths, type StageSettings, stageEntries, stageInputs, stageSettings } from "./settings.js";
import { readStage, type Stage } from "./stage.js";
import { writeStages } from "./write.js";

type StagesRecipe = TaskSettings & { stages?: StageSettings[] | undefined };

/** A stage is read only if these are as they were written. */
const SOURCE_KEYS = ["train", "eval", "task", "environment", "scorer", "labels"];
const FOR_ANY_STREAM = [
  "maxTokens",
  "validation",
  "train",
  "eval",
  "allowOverlap",
  "overlap",
  "idConflicts",
  "numberRule",
  "formatAside",
  "textBos",
  "template",
];

/** One that was ignored in silence, such as the placebo, would mislead. */
function refuseFilingSettings({ recipe, problems }: TaskRequest): void {
  const defaults = { data: dataSettings.parse({}), prompt: promptSettings.parse({}) };
  const changed = (["data", "prompt"] as const).flatMap((part) =>
    Object.entries(recipe[part]).flatMap(([key, value]) =>
      FOR_ANY_STREAM.includes(key) ||
      FORMER_DEFAULTS[`${part}.${key}`] === value ||
      digest([value]) === digest([Reflect.get(defaults[part], key)])
        ? []
        : [[part, key]],
    ),
  );
  for (const path of [...changed, ...(recipe.evaluate.periods ? [["evaluate", "periods"]] : [])]) {
    problems.add(path, "is for filings, but the recipe has stages. Remove it.");
  }
}

function overlapWarnings(stages: (Stage & { path: Path })[], { recipe, problems }: TaskRequest): string[] {
  const isTrained = finderAmong(stages.flatMap(({ train, validation }) => [...train, ...validation]));
  const isSetAside = finderAmong(stages.flatMap(({ validation }) => validation));
  return stages.flatMap(({ name, path, eval: heldOut }) => {
    const deciding = path[0] === "probes" && heldOut.find(isSetAside)?.row;
    if (deciding)
      problems.add(
        [...path, "eval"],
        `has a row that is also a validation row, in ${deciding.file}. A probe may decide nothing, so remove it.`,
      );
    const found = heldOut.filter(isTrained);
    const first = found[0]?.row;
    if (!first) return [];
    const what = `${counted(found.length, "held-out row")} that the training data has too, first ${first.file}${first.place ? `, ${first.place}` : ""}`;
    if (recipe.data.allowOverlap) return `${name} has ${what}.`;
    problems.add(
      [...path, "eval"],
      `has ${what}. Remove them, or set data.allowOverlap: true if recall is what you measure.`,
    );
    return [];
  });
}

function wantedBy(
  { period, source, online }: Stop,
  { data, evaluate: { lossDocuments } }: TaskSettings,
): { period: string; kind: FileKind }[] {
  const kinds: (FileKind | false | null | undefined)[] = source
    ? [
        "train",
        data.validation !== undefined && "validation",
        source,
        online && "online",
        source !== "train" && lossDocuments > 0 && "eval-corpus",
      ]
    : [];
  return kinds.flatMap((kind) => (kind ? { period, kind } : []));
}

/** Reads the recipe's stages, if it has any, and its probes. */
export async function checkStages(request: TaskRequest<StagesRecipe>, job: Job): Promise<Checked> {
  const { recipe, problems, stops, model, maxTokens } = request;
  const entries = stageEntries(recipe);
  for (const [, ...repeats] of group(entries, ({ settings }) => settings.name.toLowerCase()).values()) {
    for (const { settings, path } of repeats)
      problems.add([...path, "name"], `is ${settings.name}, as is another stage's or probe's. Change one.`);
  }
  const shape = model && { tokenizer: model.tokenizer, maxTokens };
  const stages: (Stage & { path: Path })[] = [];
  for (const { settings, path } of entries) {
    if (SOURCE_KEYS.some((key) => problems.has([...path, key]))) continue;
    // The caps are a stream's own, and a probe's rows are all kept.
    const [isProbe, { environment }] = [path[0] === "probes", settings];
    const data = isProbe ? { ...recipe.data, eval: undefined } : recipe.data;
    const read = (own: Shape): Promise<Stage> =>
      environment
        ? readEnvironment(settings, environment, { ...recipe, data }, { maxTokens, isProbe }, job)
        : readStage(settings, data, recipe.seed, own, job);
    const stage = shape && (await problems.catching(path, () => read(shape)));
    if (stage) stages.push({ ...stage, path });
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
      ([reason, all]) => `Dropped ${counted(all.length, "row")} of ${name}: ${reason}.`,
    ),
  );
  const unclear: string[] = [];
  for (const { name, scoring } of stages.filter((stage) => stage.scoring.scorer === "label")) {
    const faults = model ? await faultsOfClasses(scoring, model.tokenizer) : [];
    if (scoring.labels?.length === 1) faults.push(`Its only label is ${shown(scoring.labels[0])}.`);
    unclear.push(...faults.map((fault) => `The labels of ${name} can't show a gain. ${fault}`));
  }
  const { lossDocuments } = recipe.evaluate;
  const anchors = shape ? await checkAnchors(request, stages, shape, job) : { sets: {}, warnings: [] };
  return {
    evalSets: stages.map(({ name }) => name),
    timeline: recipe.stages?.map(({ name }) => name) ?? [],
    warnings: [
      ...dropped,
      ...unclear,
      ...stages.flatMap(({ warnings = [] }) => warnings),
      ...anchors.warnings,
      ...(dropsOverlap(recipe.data) ? [] : overlapWarnings(stages, request)),
    ],
    async write(folder) {
      if (!shape) throw problems.error();
      const written = await writeStages(
        folder,
        stages,
        stops.flatMap((stop) => wantedBy(stop, recipe)),
        { ...shape, lossDocuments },
      );
      return { ...written, files: { ...written.files, ...(await writeAnchors(folder, anchors.sets)) } };
    },
  };
}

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
  periodNamed: (written, recipe) =>
    namesOf(recipe).includes(String(written))
      ? { period: String(written) }
      : { fault: `the stages are ${namesOf(recipe).join(", ")}. Name one of those.` },
  isBefore: (period, other, recipe) => namesOf(recipe).indexOf(period) < namesOf(recipe).indexOf(other),
  resolvePaths: (recipe, baseFolderOf) =>
    recipe.stages ? { ...recipe, stages: resolveStagePaths(recipe.stages, "stages", baseFolderOf) } : recipe,
  inputs: ({ stages = [] }) => stageInputs(stages),
  actorOf: (periods, { stages }) => stages?.find(({ name, actor }) => actor && periods.includes(name))?.actor,
  async check(request, job) {
    refuseFilingSettings(request);
    if (!request.model) throw request.problems.error();
    return [await checkStages(request, job)];
  },
} satisfies TaskKind<StagesRecipe>;
