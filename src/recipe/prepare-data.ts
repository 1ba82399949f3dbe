import { type Collection, collect } from "../filings/collect.js";
import { split } from "../filings/split.js";
import type { Job } from "../support/job.js";
import { unique } from "../support/lists.js";
import { count, counted } from "../support/words.js";
import { NoRoomError } from "../tasks/fit.js";
import { LineMaker } from "../tasks/lines.js";
import type { Manifest } from "../tasks/manifest.js";
import { type FileRequest, writeJsonl } from "../tasks/write-jsonl.js";
import type { InspectedModel } from "./inspect-model.js";
import { planFiles, type Stop } from "./needs.js";
import type { Draft } from "./read.js";

const DEFAULT_MAX_TOKENS = 16_384;

export interface Prepared {
  data: Manifest;
  evalSets: string[];
  timeline: string[];
  warnings: string[];
}

function warningsAbout(requests: FileRequest[], collection: Collection): string[] {
  const examples = (heldOut: boolean) =>
    requests
      .filter(({ kind }) => kind !== "forward" && kind.startsWith("eval") === heldOut)
      .flatMap((request) => request.examples);
  const trained = new Set(examples(false).map(({ body }) => body.hash));
  const repeated = new Set(examples(true).filter(({ body }) => trained.has(body.hash)));
  const warnings = [...collection.warnings];
  if (repeated.size > 0) {
    warnings.push(
      `The text of ${counted(repeated.size, "held-out filing")} is also that of a different training filing.`,
    );
  }
  return warnings;
}

/**
 * Finishes checking a recipe against its filings, throws all its problems together, and otherwise writes its JSONL.
 * `others` are the models, besides the base, that will read the rows.
 */
export async function prepareData(
  folder: string,
  draft: Draft,
  stops: Stop[],
  { model, others }: { model: InspectedModel | undefined; others: InspectedModel[] },
  job: Job,
): Promise<Prepared> {
  const { recipe, problems } = draft;
  const maxTokens = recipe.data.maxTokens ?? Math.min(DEFAULT_MAX_TOKENS, model?.config.context ?? Infinity);
  for (const { config, planned } of [...(model ? [model] : []), ...others]) {
    if (maxTokens <= config.context) continue;
    const limit = `the context of ${planned.source} is ${count(config.context)} tokens`;
    problems.add(["data", "maxTokens"], `is ${maxTokens}, but ${limit}. Lower it to ${config.context} or less.`);
  }
  if (!(recipe.prompt.system + recipe.prompt.user).includes("{text}")) {
    problems.add(["prompt", "user"], "has no {text}, so the model would never see the filing. Add it.");
  }
  const noRoom = (error: unknown): undefined => {
    if (!(error instanceof NoRoomError)) throw error;
    const taken = `the prompt and answer take ${error.needed} tokens before any of the filing`;
    problems.add(["data", "maxTokens"], `is ${maxTokens}, but ${taken}. Raise it, or shorten the prompt.`);
  };

  const collection = await problems.catching(["data"], () => collect(recipe.data, job));
  if (!collection) throw problems.error();
  const periods = split(collection.examples, recipe.data, recipe.seed);
  const { evalSets, requests } = planFiles(stops, collection, periods, draft);
  const maker =
    model && new LineMaker({ ...recipe.data, maxTokens }, recipe.prompt, model.tokenizer, model.planned.digest);
  const [first] = collection.examples;
  if (maker && first && problems.any) await problems.catching(["prompt"], () => maker.chat(first, true).catch(noRoom));
  if (!maker || problems.any) throw problems.error();
  const data = await writeJsonl(
    folder,
    requests,
    { collection, periods, maker, maxTokens, shared: draft.shared },
    job,
  ).catch(noRoom);
  if (!data) throw problems.error();
  const timeline = unique([...evalSets, ...stops.map(({ period }) => period)]).sort();
  return { data, evalSets, timeline, warnings: warningsAbout(requests, collection) };
}
