// Filings as a task: periods of time, judged walk-forward.

import { existsSync } from "node:fs";
import { pick, uniq } from "es-toolkit";
import { periodSchema } from "../../core/periods.js";
import { WALK_FORWARD } from "../../gain/verdict/protocols.js";
import type { Job } from "../../support/job.js";
import { resolveFrom } from "../../support/places.js";
import { counted } from "../../support/words.js";
import type { BaseFolderOf, Checked, TaskKind, TaskRequest, TaskSettings } from "../kind.js";
import { resolveSource } from "../sources.js";
import { checkStages } from "../stages/task.js";
import { checkClasses, checkPrompt, checkTargetSettings, classesFor, missingClassWarnings } from "./prepare/checks.js";
import { collectionOf } from "./prepare/collect.js";
import { filingScoring, LineMaker } from "./prepare/lines.js";
import { splitByPeriod } from "./prepare/period-split.js";
import { planFiles } from "./prepare/plan-files.js";
import { promptOfTarget } from "./prepare/prompt.js";
import { NoRoomError } from "./prepare/truncate.js";
import { type FileRequest, writeJsonl } from "./prepare/write-jsonl.js";
import { splitTicker } from "./prices/vendor-names.js";
import { survey } from "./read/survey.js";

const CHARACTERS_A_TOKEN = 4;

function repeatedTextWarnings(requests: FileRequest[]): string[] {
  const examples = (heldOut: boolean) =>
    requests
      .filter(({ kind }) => kind !== "forward" && kind !== "online" && kind.startsWith("eval") === heldOut)
      .flatMap((file) => file.examples);
  const trained = new Set(examples(false).map(({ body }) => body.hash));
  const repeated = new Set(examples(true).filter(({ body }) => trained.has(body.hash)));
  if (repeated.size === 0) return [];
  return [`The text of ${counted(repeated.size, "held-out filing")} is also that of a different training filing.`];
}

async function checkFilings(request: TaskRequest, job: Job): Promise<Checked> {
  const { recipe, problems, shared, stops, model, maxTokens } = request;
  checkPrompt(promptOfTarget(recipe.prompt, recipe.data, []), request);
  if (!recipe.data.filings) {
    if (!problems.has(["data", "filings"]))
      problems.add(["data", "filings"], "is missing. Give a file, a folder or a glob, or name stages in its place.");
    throw problems.error();
  }
  const noRoom = (error: unknown): never => {
    if (!(error instanceof NoRoomError)) throw error;
    const taken = `the prompt and answer take ${error.needed} tokens before any of the filing`;
    problems.add(["data", "maxTokens"], `is ${maxTokens}, but ${taken}. Raise it, or shorten the prompt.`);
    throw problems.error();
  };

  const collection = await problems.catching(["data"], async () => collectionOf(await survey(recipe, job)));
  if (!collection) throw problems.error();
  const periods = splitByPeriod(collection.examples, recipe.data, recipe.seed);
  const { evalSets, requests, warnings: planWarnings } = planFiles(collection, periods, request);
  if (!model) throw problems.error();
  const labels = collection.examples.map(({ label }) => label);
  const classes = classesFor(recipe.data, labels);
  const scoring = await filingScoring(recipe.data, classes, model.tokenizer);
  if (recipe.data.validation && scoring.labels) {
    const known = [...periods.values()].flatMap(({ labelled, validation }) => [...labelled, ...validation]);
    const knownLabels = known.map(({ label }) => label);
    const trainingSide = await filingScoring(recipe.data, classesFor(recipe.data, knownLabels), model.tokenizer);
    scoring.trainingSide = pick(trainingSide, ["labels", "answerTokens"]);
  }
  const prompt = promptOfTarget(recipe.prompt, recipe.data, scoring.trainingSide?.labels ?? classes);
  const unused = checkTargetSettings(prompt, classes, request);
  await checkClasses(scoring, labels, model.tokenizer, request);
  const maker = new LineMaker({ ...recipe.data, maxTokens }, prompt, scoring, model.tokenizer, model.digest);
  const [first] = collection.examples;
  if (first && scoring.labels && problems.any) {
    // Renders one prompt now, so that its problems are reported with the others.
    await maker.chats(first, true).catch((error) => {
      if (error instanceof NoRoomError) noRoom(error);
      return problems.catching(["prompt"], () => Promise.reject(error));
    });
  }
  const warnings = [...collection.warnings, ...repeatedTextWarnings(requests), ...planWarnings, ...unused];
  warnings.push(...missingClassWarnings(requests, classes));
  return {
    evalSets,
    timeline: uniq([...evalSets, ...stops.map(({ period }) => period)]).sort(),
    warnings,
    async write(folder) {
      const manifest = await writeJsonl(folder, requests, { collection, periods, maker, shared }, job).catch(noRoom);
      return { ...manifest, ...(recipe.data.target && scoring.labels && { prompt }) };
    },
  };
}

function resolvePaths(recipe: TaskSettings, baseFolderOf: BaseFolderOf): TaskSettings {
  const data = { ...recipe.data };
  for (const key of ["filings", "index", "prices"] as const) {
    const sources = data[key];
    if (!sources) continue;
    data[key] = [sources].flat().map((source, index) => {
      const folder = baseFolderOf("data", key, index);
      const isPlain = key !== "prices" || existsSync(resolveFrom(folder, source));
      const { ticker, path } = isPlain ? { ticker: undefined, path: source } : splitTicker(source);
      return (ticker ? `${ticker}=` : "") + resolveSource(folder, path);
    });
  }
  return { ...recipe, data };
}

export const filingsTask = {
  name: "filings" as const,
  settings: null,
  protocol: WALK_FORWARD,
  noun: "filing",
  hasCompanies: true,
  keys: ["period", "periods"],
  description: "no stages",
  examplePlace: () => "period: 2015",
  periodNamed(name) {
    const { data: period } = periodSchema.safeParse(name);
    return period ? { period } : { fault: "a period is written as 2015, 2015-Q1 or 2015-03." };
  },
  isBefore: (period, other) => period < other,
  resolvePaths,
  inputs: ({ data }) => [
    data.filings,
    data.index,
    [data.prices ?? []].flat().map((path) => path.replace(/^[^/]*=/, "")),
  ],
  // A filing is cut to its excerpt.
  textPromptTokens: ({ data }) => (data.maxChars ?? Infinity) / CHARACTERS_A_TOKEN,
  async check(request, job) {
    const probes = await checkStages({ ...request, stops: [] }, job);
    const filings = await checkFilings(request, job);
    for (const [place, { name }] of request.recipe.probes.entries()) {
      if (filings.timeline.includes(name))
        request.problems.add(["probes", place, "name"], `is ${name}, as is a period's. Change it.`);
    }
    return [filings, probes];
  },
} satisfies TaskKind;
