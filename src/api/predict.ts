// A trained state's answers about new filings.

import { ChatTokenizer } from "../core/chat/tokenizer.js";
import { leadOf, tokensAdded } from "../core/memory.js";
import { DEFAULT_MAX_TOKENS, type PromptContext, promptTokens } from "../core/rows.js";
import { type ForecastChances, forecastChances } from "../core/up-fields.js";
import { readModelConfig } from "../engines/checkpoint/model-config.js";
import type { Sampler } from "../engines/contract.js";
import { type EngineOptions, withModel } from "../engines/open.js";
import { answer, answerSettingsOf } from "../evaluate/answer.js";
import { ofLabel } from "../gain/labels.js";
import type { Prediction } from "../gain/prediction.js";
import { type RecipeSource, readRecipe } from "../recipe/read.js";
import { checkUserTemplate } from "../recipe/user-template.js";
import { InputError } from "../support/errors.js";
import { type Events, eventsOf, type Job, type JobOptions, meter } from "../support/job.js";
import { type Facts, factsOf } from "../tasks/filings/filing.js";
import { SPLIT, UNLABELLED, UNTRADABLE } from "../tasks/filings/outcome.js";
import { checkPrompt, classesFor } from "../tasks/filings/prepare/checks.js";
import { warningsOf } from "../tasks/filings/prepare/collect.js";
import { filingScoring, LineMaker } from "../tasks/filings/prepare/lines.js";
import { promptOfTarget } from "../tasks/filings/prepare/prompt.js";
import { type Surveyed, survey } from "../tasks/filings/read/survey.js";
import type { DataSettings } from "../tasks/filings/settings.js";
import { targetOf } from "../tasks/filings/targets.js";
import { taskKindOf } from "../tasks/kinds.js";
import { predictionsOf } from "../tasks/scoring/predictions.js";
import { judgeOf } from "../tasks/scoring/scorer.js";
import { openSource, type Source, type SourceOptions } from "./deploy/source.js";

/** Enough for short filings to share a pass, and few enough that answers come as they are ready. */
const BATCH_SIZE = 16;
/** The reasons for dropping a filing from training that don't stop it being asked about. */
const HARMLESS_DROPS = [null, UNLABELLED, UNTRADABLE, SPLIT, "no filing date"];

export interface PredictOptions extends JobOptions, SourceOptions, EngineOptions {
  /** Tables of dates and tickers. */
  index?: string[];
  /** Gives the prompt and data settings, in place of those that the state was trained with. */
  recipe?: RecipeSource;
  /** Changes to those settings, each as `key.path=value`. */
  set?: string[];
}

export interface Forecast extends Facts, ForecastChances {
  id: string;
  /** Its answer or, where none could be parsed, the likeliest label. */
  label: string;
  /** Of that label, given that the answer begins with one. */
  probability: number;
  parsed: boolean;
  output: string;
  file: string;
}

export type PredictEvent = { type: "forecast"; forecast: Forecast };

async function settingsFor({ folder, usage }: Source, paths: string[], options: PredictOptions, job: Job) {
  if (usage && !usage.settings && !options.recipe)
    throw new InputError(
      `This state wasn't trained on filings, so it has no prompt for them. Give one with --recipe, or ask it with "gainchain serve".`,
    );
  if (!usage && !options.recipe)
    job.emit({
      type: "warning",
      message: `${folder} doesn't say what prompt it was trained with, so the default is used. Give another with --recipe.`,
    });
  const overrides = [
    `data.filings=${JSON.stringify(paths)}`,
    "data.prices=null",
    "data.benchmark=null",
    "data.entry=null",
    ...(options.index ? [`data.index=${JSON.stringify(options.index)}`] : []),
  ];
  const draft = await readRecipe(options.recipe ?? { model: folder, ...usage?.settings }, [
    ...overrides,
    ...(options.set ?? []),
  ]);
  const { data } = draft.recipe;
  if (taskKindOf(draft.recipe).name === "documents")
    throw new InputError(
      `Documents, and filings with the target recall, have nothing to predict. Ask the state with "gainchain serve".`,
    );
  const classes = classesFor(data, usage?.settings?.data.labels ?? []);
  const prompt = promptOfTarget(draft.recipe.prompt, data, classes);
  checkPrompt(prompt, draft);
  if (draft.problems.any) throw draft.problems.error();
  if (classes.length === 0) {
    throw new InputError(
      targetOf(data).question
        ? "The classes of this state aren't known. Give them with --set data.labels=[a,b]."
        : `The target ${data.target} has no classes to predict. "gainchain score" gives a text's loss, and --set data.target=… asks a question.`,
    );
  }
  return { ...draft.recipe, prompt, classes };
}

async function filingsToAsk(data: DataSettings, paths: string[], job: Job): Promise<Surveyed[]> {
  // Other targets drop a filing for its outcome, so they are surveyed as the one that needs none.
  const target = (data.target ?? "direction") === "direction" ? data.target : "text";
  const surveyed = await survey({ data: { ...data, target, allowOverlap: true }, seed: 0 }, job);
  const isAsked = ({ dropped }: Surveyed): boolean => HARMLESS_DROPS.includes(dropped);
  for (const message of warningsOf({ ...surveyed, filings: surveyed.filings.filter((filing) => !isAsked(filing)) }))
    job.emit({ type: "warning", message });
  const filings = surveyed.filings.filter(isAsked);
  if (filings.length === 0) throw new InputError(`There is no filing to predict for in ${paths.join(", ")}.`);
  return filings;
}

function forecastOf(filing: Surveyed, { answer, likelier, probabilities = {}, output }: Prediction): Forecast {
  const label = answer ?? String(likelier);
  const chances = { probability: ofLabel(probabilities, label), ...forecastChances(probabilities) };
  return { ...factsOf(filing), label, ...chances, parsed: answer !== null, output, file: filing.path };
}

/** Asks a state about filings just as its run asked. */
async function forecaster(
  { folder, usage, template }: Source,
  { data, prompt, evaluate, seed, classes }: Awaited<ReturnType<typeof settingsFor>>,
  job: Job,
): Promise<(filings: Surveyed[], engine: Sampler) => Promise<Forecast[]>> {
  const tokenizer = await ChatTokenizer.open(folder, folder, prompt.template ?? template);
  await checkUserTemplate(tokenizer);
  const memory = usage?.memory ?? {};
  if (memory.retrieval) {
    const message = `predict asks about each filing without this state's retrieved statements. "gainchain serve" retrieves them.`;
    job.emit({ type: "warning", message });
  }
  const { context, prefix } = await readModelConfig(folder);
  const room = context - prefix - (await tokensAdded(memory, tokenizer));
  const maxTokens = Math.min(data.maxTokens ?? DEFAULT_MAX_TOKENS, room);
  const scoring = await filingScoring(data, classes, tokenizer);
  const judge = await judgeOf(scoring, job);
  const maker = new LineMaker({ ...data, maxTokens }, prompt, scoring, tokenizer, "");
  const sampling = answerSettingsOf(evaluate, seed, scoring);
  const call = { fastWeights: evaluate.fastWeights };

  return async (filings, engine) => {
    const asked = await Promise.all(
      filings.map(async (filing) => {
        const chats = await maker.chats({ ...filing, filingDate: filing.filingDate ?? "unknown", label: "" }, false);
        return { filing, lines: chats.map(({ value }) => value) };
      }),
    );
    const policy = { engine, tokenizer, memory, job };
    const questions = await Promise.all(
      asked.flatMap(({ filing, lines }) =>
        lines.map(async (line) => ({
          id: line.id,
          episode: { prompt: (promptContext: PromptContext) => promptTokens(line, promptContext) },
          lead: await leadOf({ ...line, filingDate: filing.filingDate ?? undefined }, memory, tokenizer),
        })),
      ),
    );
    const answers = await answer(policy, questions, sampling, call);
    const forecasts: Forecast[] = [];
    // Matched by position, since a labelled filing and an unlabelled one may share an id.
    for (const { filing, lines } of asked) {
      const filingAnswers = answers.splice(0, lines.length);
      const predictions = await predictionsOf(lines, filingAnswers, scoring, "", "stateful", judge);
      forecasts.push(...predictions.map((prediction) => forecastOf(filing, prediction)));
    }
    return forecasts;
  };
}

/** Yields each filing's forecast as it is ready. The filings need no labels, and any that they have are ignored. */
export function predict(
  source: string,
  paths: string[],
  options: PredictOptions = {},
): Events<Forecast[], PredictEvent> {
  return eventsOf<Forecast[], PredictEvent>(options, async (job) => {
    if (paths.length === 0) throw new InputError("Name the filings to predict for.");
    const exact = await openSource(source, options, job);
    const state = (options.engine?.kind ?? "torch") === "torch" ? exact : ((await exact.whole?.()) ?? exact);
    const recipe = await settingsFor(state, paths, options, job);
    const filings = await filingsToAsk(recipe.data, paths, job);
    const forecastsFor = await forecaster(state, recipe, job);
    const { kind: _, ...execution } = recipe.engine;
    const engine = { ...execution, processes: 1, nodes: 1, ...options.engine };
    return withModel(state, { ...options, engine }, job, async (loaded) => {
      const forecasts: Forecast[] = [];
      const report = meter(job, "Predicting", "filings", filings.length);
      for (let start = 0; start < filings.length; start += BATCH_SIZE) {
        for (const forecast of await forecastsFor(filings.slice(start, start + BATCH_SIZE), loaded)) {
          forecasts.push(forecast);
          job.emit({ type: "forecast", forecast });
        }
        report(forecasts.length);
      }
      return forecasts;
    });
  });
}
