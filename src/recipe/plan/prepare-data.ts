import { type ChainPlan, promptedDigest } from "../../core/plan.js";
import { DEFAULT_MAX_TOKENS } from "../../core/rows.js";
import { writeManifest } from "../../store/prepared.js";
import type { Job } from "../../support/job.js";
import { count } from "../../support/words.js";
import type { TaskRequest } from "../../tasks/kind.js";
import { taskKindOf } from "../../tasks/kinds.js";
import type { Draft } from "../read.js";
import type { InspectedModel } from "./inspect-model.js";

/**
 * Finishes checking a recipe against its data, throws all its problems together, and otherwise writes its JSONL.
 * `others` are the models, besides the base, that will read the rows.
 */
export async function prepareData(
  folder: string,
  draft: Draft,
  { stops, anchors }: Pick<TaskRequest, "stops" | "anchors">,
  { model, others }: { model: InspectedModel | undefined; others: InspectedModel[] },
  job: Job,
): Promise<Pick<ChainPlan, "stream" | "data" | "evalSets" | "timeline" | "warnings">> {
  const { recipe, problems } = draft;
  if (recipe.engine.kind === "onnx")
    problems.add(["engine", "kind"], "is onnx, which only predicts and scores from an export. Use torch or tfjs.");
  const maxTokens = recipe.data.maxTokens ?? Math.min(DEFAULT_MAX_TOKENS, model?.config.context ?? Infinity);
  for (const { config, planned } of [...(model ? [model] : []), ...others]) {
    if (maxTokens <= config.context) continue;
    const limit = `the context of ${planned.source} is ${count(config.context)} tokens`;
    problems.add(["data", "maxTokens"], `is ${maxTokens}, but ${limit}. Lower it to ${config.context} or less.`);
  }
  const task = taskKindOf(recipe);
  const reader = model && { tokenizer: model.tokenizer, digest: promptedDigest(model.planned) };
  const sources = await task.check({ ...draft, stops, anchors, model: reader, maxTokens }, job);
  if (problems.any) throw problems.error();
  const parts = [];
  for (const { write } of sources) parts.push(await write(folder));
  return {
    stream: task.name,
    data: await writeManifest(folder, parts, maxTokens, job),
    evalSets: sources.flatMap(({ evalSets }) => evalSets),
    timeline: sources.flatMap(({ timeline }) => timeline),
    warnings: sources.flatMap(({ warnings }) => warnings),
  };
}
