// A trained state's answers about new filings, asked just as its run asked.
import { fitInMemory } from "../engines/fit-memory.js";
import { readModelConfig } from "../engines/model-config.js";
import { type OpenEngine, withModel } from "../engines/open.js";
import type { EngineSettings } from "../engines/settings.js";
import { answer, askingOf, promptQuestion } from "../evaluate/answer.js";
import { predictionsOf } from "../evaluate/predictions.js";
import { warningsOf } from "../filings/collect.js";
import type { Facts } from "../filings/filing.js";
import { UNLABELLED } from "../filings/outcome.js";
import { type Surveyed, survey } from "../filings/survey.js";
import { checkedPrompt } from "../recipe/prepare-filings.js";
import { type RecipeSource, readRecipe } from "../recipe/read.js";
import { InputError } from "../support/errors.js";
import { type Events, eventsOf, type Job, type JobOptions, meter } from "../support/job.js";
import { at } from "../support/lists.js";
import { DEFAULT_MAX_TOKENS, LineMaker } from "../tasks/lines.js";
import { tokensAdded } from "../tasks/memory.js";
import { promptTokens } from "../tasks/rows.js";
import { ChatTokenizer } from "../tasks/tokenizer.js";
import { openSource, type Source, type SourceOptions } from "./source.js";

/** Enough for short filings to share a pass, and few enough that answers come as they are ready. */
const AT_ONCE = 16;
/** What keeps a filing out of training, but not from being asked about. */
const NO_OBSTACLE = [null, UNLABELLED, "no filing date"];

export interface PredictOptions extends JobOptions, SourceOptions {
  /** Tables of dates and tickers. */
  index?: string[];
  /** Gives the prompt and data settings, in place of those that the state was trained with. */
  recipe?: RecipeSource;
  /** Changes to those settings, each as `key.path=value`. */
  set?: string[];
  /** By default onnx for an export, and else torch. */
  engine?: Partial<EngineSettings>;
  openEngine?: OpenEngine;
}

export interface Forecast extends Facts {
  id: string;
  /** Its answer or, where none could be parsed, the likelier label. */
  label: string;
  /** Of that label, given that the answer begins with one. */
  probability: number;
  pUp: number;
  parsed: boolean;
  output: string;
  file: string;
}

export type PredictEvent = { type: "forecast"; forecast: Forecast };

async function settingsFor({ folder, usage }: Source, paths: string[], options: PredictOptions, job: Job) {
  if (usage && !usage.settings && !options.recipe)
    throw new InputError("This state was trained on stages, so it has no prompt for filings. Give one with --recipe.");
  if (!usage && !options.recipe)
    job.emit({
      type: "warning",
      message: `${folder} doesn't say what prompt it was trained with, so the default is used. Give another with --recipe.`,
    });
  const given = [
    `data.filings=${JSON.stringify(paths)}`,
    "data.prices=null",
    "data.benchmark=null",
    "data.entry=null",
    ...(options.index ? [`data.index=${JSON.stringify(options.index)}`] : []),
  ];
  const draft = await readRecipe(options.recipe ?? { model: folder, ...usage?.settings }, [
    ...given,
    ...(options.set ?? []),
  ]);
  const prompt = checkedPrompt(draft);
  if (draft.problems.any) throw draft.problems.error();
  return { ...draft.recipe, prompt };
}

/** Yields each filing's forecast as it is ready. The filings need no labels, and any that they have are ignored. */
export function predict(
  source: string,
  paths: string[],
  options: PredictOptions = {},
): Events<Forecast[], PredictEvent> {
  return eventsOf<Forecast[], PredictEvent>(options, async (job) => {
    if (paths.length === 0) throw new InputError("Name the filings to predict for.");
    const state = await openSource(source, options, job);
    const recipe = await settingsFor(state, paths, options, job);
    const found = await survey(recipe.data, job);
    const isAsked = ({ dropped }: Surveyed): boolean => NO_OBSTACLE.includes(dropped);
    const filings = found.filings.filter(isAsked);
    for (const message of warningsOf({ ...found, filings: found.filings.filter((own) => !isAsked(own)) }))
      job.emit({ type: "warning", message });
    if (filings.length === 0) throw new InputError(`There is no filing to predict for in ${paths.join(", ")}.`);

    const [tokenizer, memory, { context }] = [
      await ChatTokenizer.open(state.folder),
      state.usage?.memory ?? {},
      await readModelConfig(state.folder),
    ];
    const room = context - (await tokensAdded(memory, tokenizer));
    const maker = new LineMaker(
      { ...recipe.data, maxTokens: Math.min(recipe.data.maxTokens ?? DEFAULT_MAX_TOKENS, room) },
      recipe.prompt,
      tokenizer,
      "",
    );
    const asking = askingOf(recipe.evaluate, recipe.seed, maker.scoring);
    const { kind: _, ...execution } = recipe.engine;
    return withModel(
      state.folder,
      { ...options, engine: { ...execution, processes: 1, nodes: 1, ...options.engine } },
      job,
      async (engine) => {
        const forecasts: Forecast[] = [];
        const report = meter(job, "Predicting", "filings", filings.length);
        for (let start = 0; start < filings.length; start += AT_ONCE) {
          const batch = filings.slice(start, start + AT_ONCE);
          const lines = (
            await Promise.all(
              batch.map((filing) =>
                maker.chats({ ...filing, filingDate: filing.filingDate ?? "unknown", label: "" }, false),
              ),
            )
          )
            .flat()
            .map(({ value }) => value);
          const questions = await Promise.all(
            lines.map(async (line) => promptQuestion(line.id, await promptTokens(line, memory, tokenizer))),
          );
          const call = { signal: job.signal, fastWeights: recipe.evaluate.fastWeights };
          const answers = await fitInMemory(engine, job, () => answer(engine, tokenizer, questions, asking, call));
          for (const [row, own] of (await predictionsOf(lines, answers, maker.scoring, "", "stateful")).entries()) {
            const { id, cik, ticker, company, form, filingDate, path: file } = at(batch, row);
            const [label, pUp] = [own.answer ?? String(own.likelier), Number(own.pUp)];
            const forecast = {
              id,
              cik,
              ticker,
              company,
              form,
              filingDate,
              label,
              probability: label === "up" ? pUp : 1 - pUp,
              pUp,
              parsed: own.answer !== null,
              output: own.output,
              file,
            };
            forecasts.push(forecast);
            job.emit({ type: "forecast", forecast });
          }
          report(forecasts.length);
        }
        return forecasts;
      },
    );
  });
}
