// Filings as a task: periods of time, judged walk-forward.

import { existsSync } from "node:fs";
import { once, pick, uniq } from "es-toolkit";
import { WALK_FORWARD } from "../../gain/verdict/protocols.js";
import type { Job } from "../../support/job.js";
import { resolveFrom } from "../../support/places.js";
import { counted } from "../../support/words.js";
import { IN_TIME } from "../in-time.js";
import type { BaseFolderOf, Checked, TaskDraft, TaskKind, TaskRequest, TaskSettings } from "../kind.js";
import { resolveSource } from "../sources.js";
import { checkProbeNames, checkProbes } from "../stages/task.js";
import { checkClasses, checkPrompt, checkTargetSettings, classesFor, missingClassWarnings } from "./prepare/checks.js";
import { type Collection, collectionOf } from "./prepare/collect.js";
import { withCopiedSpans } from "./prepare/copied-text.js";
import { filingScoring, LineMaker } from "./prepare/lines.js";
import { type PeriodSplit, periodsWithData, splitByPeriod } from "./prepare/period-split.js";
import { planFiles } from "./prepare/plan-files.js";
import { promptOfTarget } from "./prepare/prompt.js";
import { takenFilings } from "./prepare/taken.js";
import { NoRoomError } from "./prepare/truncate.js";
import { type FileRequest, writeJsonl } from "./prepare/write-jsonl.js";
import { splitTicker } from "./prices/vendor-names.js";
import { surveyRecipe } from "./survey-recipe.js";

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

interface SplitFilings {
  collection: Collection;
  periods: Map<string, PeriodSplit>;
}

async function collectFilings(draft: TaskDraft, job: Job): Promise<SplitFilings> {
  const { data, seed } = draft.recipe;
  if (data.questions) draft.problems.add(["data", "questions"], "needs data.target: recall. Set that, or remove it.");
  const surveyed = collectionOf(await surveyRecipe(draft, job));
  // A faulty recipe is refused for its faults, and not for having no complete period.
  const collection =
    draft.intake && !draft.problems.any ? takenFilings(surveyed, draft.intake, draft.recipe) : surveyed;
  return { collection, periods: splitByPeriod(collection.examples, data, seed) };
}

async function checkFilings(request: TaskRequest, collect: () => Promise<SplitFilings>, job: Job): Promise<Checked> {
  const { recipe, problems, shared, stops, model, maxTokens } = request;
  checkPrompt(promptOfTarget(recipe.prompt, recipe.data, []), request);
  const noRoom = (error: unknown): never => {
    if (!(error instanceof NoRoomError)) throw error;
    const taken = `the prompt and answer take ${error.needed} tokens before any of the filing`;
    problems.add(["data", "maxTokens"], `is ${maxTokens}, but ${taken}. Raise it, or shorten the prompt.`);
    throw problems.error();
  };

  const { collection, periods } = await collect();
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
      const { data, seed } = recipe;
      const corpus = { filings: collection.examples, data, seed, textOf: maker.plainText.bind(maker) };
      const isSplit = data.target === "text" && data.copiedText === "apart";
      const files = isSplit ? await withCopiedSpans(requests, corpus, job) : requests;
      const manifest = await writeJsonl(folder, files, { collection, periods, maker, shared }, job).catch(noRoom);
      return { ...manifest, ...(recipe.data.target && scoring.labels && { prompt }) };
    },
  };
}

function resolvePaths(recipe: TaskSettings, baseFolderOf: BaseFolderOf): TaskSettings {
  const data = { ...recipe.data };
  for (const key of ["filings", "index", "prices", "questions"] as const) {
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
  ...IN_TIME,
  description: "no stages",
  resolvePaths,
  inputs: ({ data }) => [
    data.filings,
    data.index,
    data.questions,
    [data.prices ?? []].flat().map((path) => path.replace(/^[^/]*=/, "")),
  ],
  // A filing is cut to its excerpt.
  textPromptTokens: ({ data }) => (data.maxChars ?? Infinity) / CHARACTERS_A_TOKEN,
  open(draft, job) {
    const collect = once(() => collectFilings(draft, job));
    return {
      periods: async () => periodsWithData((await collect()).periods),
      async check(request) {
        const probes = await checkProbes(request, job);
        const filings = await checkFilings(request, collect, job);
        checkProbeNames(request, filings.timeline);
        return [filings, probes];
      },
    };
  },
} satisfies TaskKind;
