// A recipe's stages and probes.

import { group } from "d3-array";
import type { FileKind } from "../../core/manifest.js";
import type { InspectedModel } from "../../recipe/inspect-model.js";
import type { Draft } from "../../recipe/read.js";
import { digest } from "../../support/hash.js";
import type { Job } from "../../support/job.js";
import type { Path } from "../../support/problems.js";
import { counted } from "../../support/words.js";
import type { Checked, Stop } from "../filings/files.js";
import { promptSettings } from "../filings/prompt.js";
import { dataSettings } from "../filings/settings.js";
import { overlapping } from "./overlap.js";
import { readStage, type Stage } from "./stage.js";
import { writeStages } from "./write.js";

const FOR_ANY_STREAM = ["maxTokens", "train", "eval", "allowOverlap"];

/** One that was ignored in silence, such as the placebo, would mislead. */
function refuseFilingSettings({ recipe, problems }: Draft): void {
  const groups = { data: dataSettings.parse({}), prompt: promptSettings.parse({}) };
  const changed = (["data", "prompt"] as const).flatMap((group) =>
    Object.entries(recipe[group]).flatMap(([key, value]) =>
      FOR_ANY_STREAM.includes(key) || digest([value]) === digest([Reflect.get(groups[group], key)])
        ? []
        : [[group, key]],
    ),
  );
  for (const path of [...changed, ...(recipe.evaluate.periods ? [["evaluate", "periods"]] : [])]) {
    problems.add(path, "is for filings, but the recipe has stages. Remove it.");
  }
}

function overlapWarnings(stages: (Stage & { path: Path })[], { recipe, problems }: Draft): string[] {
  const trained = stages.flatMap(({ train }) => train.map(({ row }) => row));
  return stages.flatMap(({ name, path, eval: heldOut }) => {
    const found = overlapping(
      heldOut.map(({ row }) => row),
      trained,
    );
    const [first] = found;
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

function wantedBy({ period, source, online }: Stop, lossDocuments: number): { period: string; kind: FileKind }[] {
  const kinds: (FileKind | false | null | undefined)[] = source
    ? ["train", source, online && "online", source !== "train" && lossDocuments > 0 && "eval-corpus"]
    : [];
  return kinds.flatMap((kind) => (kind ? { period, kind } : []));
}

export async function checkStages(
  draft: Draft,
  stops: Stop[],
  { model, maxTokens }: { model: InspectedModel | undefined; maxTokens: number },
  job: Job,
): Promise<Checked> {
  const { recipe, problems } = draft;
  if (recipe.stages) refuseFilingSettings(draft);
  if (!model && recipe.stages) throw problems.error();
  const entries = (["stages", "probes"] as const).flatMap((key) =>
    (recipe[key] ?? []).map((settings, place) => ({ settings, path: [key, place] })),
  );
  for (const [, ...repeats] of group(entries, ({ settings }) => settings.name.toLowerCase()).values()) {
    for (const { settings, path } of repeats)
      problems.add([...path, "name"], `is ${settings.name}, as is another stage's or probe's. Change one.`);
  }
  const shape = model && { tokenizer: model.tokenizer, maxTokens };
  const stages: (Stage & { path: Path })[] = [];
  for (const { settings, path } of entries) {
    // The caps are a stream's own, and a probe's rows are all kept.
    const data = path[0] === "probes" ? { ...recipe.data, eval: undefined } : recipe.data;
    const stage = shape && (await problems.catching(path, () => readStage(settings, data, recipe.seed, shape, job)));
    if (stage) stages.push({ ...stage, path });
  }
  const own = recipe.stages ? stops : [];
  for (const { period, periodPath, source } of own) {
    if (source && stages.some(({ name, train }) => name === period && train.length === 0))
      problems.add(periodPath, `has ${period}, which has no training rows. Give that stage train.`);
  }
  const dropped = stages.flatMap(({ name, dropped }) =>
    [...group(dropped, ({ reason }) => reason)].map(
      ([reason, all]) => `Dropped ${counted(all.length, "row")} of ${name}: ${reason}.`,
    ),
  );
  const { lossDocuments } = recipe.evaluate;
  return {
    evalSets: stages.map(({ name }) => name),
    timeline: recipe.stages?.map(({ name }) => name) ?? [],
    warnings: [...dropped, ...overlapWarnings(stages, draft)],
    async write(folder) {
      if (!shape) throw problems.error();
      return writeStages(
        folder,
        stages,
        own.flatMap((stop) => wantedBy(stop, lossDocuments)),
        { ...shape, lossDocuments },
      );
    },
  };
}
