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
import { type Collection, collect } from "./prepare/collect.js";
import { filingScoring, LineMaker } from "./prepare/lines.js";
import { splitByPeriod } from "./prepare/period-split.js";
import { planFiles } from "./prepare/plan-files.js";
import { promptOfTarget } from "./prepare/prompt.js";
import { NoRoomError } from "./prepare/truncate.js";
import { type FileRequest, writeJsonl } from "./prepare/write-jsonl.js";
import { splitTicker } from "./prices/vendor-names.js";

const CHARACTERS_A_TOKEN = 4;

function warningsAbout(requests: FileRequest[], collection: Collection): string[] {
  const examples = (heldOut: boolean) =>
    requests
      .filter(({ kind }) => kind !== "forward" && kind !== "online" && kind.startsWith("eval") === heldOut)
      .flatMap((own) => own.examples);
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

  const collection = await problems.catching(["data"], () => collect(recipe, job));
  if (!collection) throw problems.error();
  const periods = splitByPeriod(collection.examples, recipe.data, recipe.seed);
  const { evalSets, requests, warnings } = planFiles(collection, periods, request);
  if (!model) throw problems.error();
  const found = collection.examples.map(({ label }) => label);
  const classes = classesFor(recipe.data, found);
  const scoring = await filingScoring(recipe.data, classes, model.tokenizer);
  if (recipe.data.validation && scoring.labels) {
    const known = [...periods.values()].flatMap(({ labelled, validation }) => [...labelled, ...validation]);
    const own = classesFor(
      recipe.data,
      known.map(({ label }) => label),
    );
    scoring.trainingSide = pick(await filingScoring(recipe.data, own, model.tokenizer), ["labels", "answerTokens"]);
  }
  const prompt = promptOfTarget(recipe.prompt, recipe.data, scoring.trainingSide?.labels ?? classes);
  const unused = checkTargetSettings(prompt, classes, request);
  await checkClasses(scoring, found, model.tokenizer, request);
  const maker = new LineMaker({ ...recipe.data, maxTokens }, prompt, scoring, model.tokenizer, model.digest);
  const [first] = collection.examples;
  if (first && scoring.labels && problems.any) {
    await maker
      .chats(first, true)
      .catch((error) =>
        error instanceof NoRoomError ? noRoom(error) : problems.catching(["prompt"], () => Promise.reject(error)),
      );
  }
  return {
    evalSets,
    timeline: uniq([...evalSets, ...stops.map(({ period }) => period)]).sort(),
    warnings: [
      ...warningsAbout(requests, collection),
      ...warnings,
      ...unused,
      ...missingClassWarnings(requests, classes),
    ],
    async write(folder) {
      const written = await writeJsonl(folder, requests, { collection, periods, maker, shared }, job).catch(noRoom);
      return { ...written, ...(recipe.data.target && scoring.labels && { prompt }) };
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
  periodNamed(written) {
    const { data: period } = periodSchema.safeParse(written);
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
