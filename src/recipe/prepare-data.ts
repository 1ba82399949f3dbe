import { writeManifest } from "../core/manifest.js";
import type { Plan } from "../core/plan.js";
import type { Job } from "../support/job.js";
import { count } from "../support/words.js";
import type { Stop } from "../tasks/filings/files.js";
import { DEFAULT_MAX_TOKENS } from "../tasks/filings/lines.js";
import { checkFilings } from "../tasks/filings/task.js";
import { checkStages } from "../tasks/stages/task.js";
import type { InspectedModel } from "./inspect-model.js";
import type { Draft } from "./read.js";

/**
 * Finishes checking a recipe against its data, throws all its problems together, and otherwise writes its JSONL.
 * `others` are the models, besides the base, that will read the rows.
 */
export async function prepareData(
  folder: string,
  draft: Draft,
  stops: Stop[],
  { model, others }: { model: InspectedModel | undefined; others: InspectedModel[] },
  job: Job,
): Promise<Pick<Plan, "stream" | "data" | "evalSets" | "timeline" | "warnings">> {
  const { recipe, problems } = draft;
  if (recipe.engine.kind === "onnx")
    problems.add(["engine", "kind"], "is onnx, which only predicts and scores from an export. Use torch or tfjs.");
  const maxTokens = recipe.data.maxTokens ?? Math.min(DEFAULT_MAX_TOKENS, model?.config.context ?? Infinity);
  for (const { config, planned } of [...(model ? [model] : []), ...others]) {
    if (maxTokens <= config.context) continue;
    const limit = `the context of ${planned.source} is ${count(config.context)} tokens`;
    problems.add(["data", "maxTokens"], `is ${maxTokens}, but ${limit}. Lower it to ${config.context} or less.`);
  }
  const stages = await checkStages(draft, stops, { model, maxTokens }, job);
  const filings = recipe.stages ? undefined : await checkFilings(draft, stops, { model, maxTokens }, job);
  for (const [place, { name }] of recipe.probes.entries()) {
    if (filings?.timeline.includes(name))
      problems.add(["probes", place, "name"], `is ${name}, as is a period's. Change it.`);
  }
  if (problems.any) throw problems.error();
  const sources = filings ? [filings, stages] : [stages];
  const parts = [];
  for (const { write } of sources) parts.push(await write(folder));
  return {
    stream: filings ? "filings" : "stages",
    data: await writeManifest(folder, parts, maxTokens, job),
    evalSets: sources.flatMap(({ evalSets }) => evalSets),
    timeline: sources.flatMap(({ timeline }) => timeline),
    warnings: sources.flatMap(({ warnings }) => warnings),
  };
}
