// Asks a state about filings just as its run asked.

import { ChatTokenizer } from "../../core/chat/tokenizer.js";
import { leadOf, tokensAdded } from "../../core/memory.js";
import { DEFAULT_MAX_TOKENS, promptTokens, type Reader } from "../../core/rows.js";
import { type ForecastChances, forecastChances } from "../../core/up-fields.js";
import { readModelConfig } from "../../engines/checkpoint/model-config.js";
import type { Sampler } from "../../engines/contract.js";
import { answer, answerSettingsOf } from "../../evaluate/answer.js";
import type { EvaluateSettings } from "../../evaluate/settings.js";
import { ofLabel } from "../../gain/labels.js";
import type { Prediction } from "../../gain/prediction.js";
import { checkUserTemplate } from "../../recipe/user-template.js";
import type { Job } from "../../support/job.js";
import { type Facts, factsOf } from "../../tasks/filings/filing.js";
import { filingScoring, LineMaker } from "../../tasks/filings/prepare/lines.js";
import type { PromptSettings } from "../../tasks/filings/prepare/prompt.js";
import type { Surveyed } from "../../tasks/filings/read/survey.js";
import type { DataSettings } from "../../tasks/filings/settings.js";
import { predictionsOf } from "../../tasks/scoring/predictions.js";
import { judgeOf } from "../../tasks/scoring/scorer.js";
import type { Source } from "./source.js";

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

interface Settings {
  data: DataSettings;
  prompt: PromptSettings;
  evaluate: EvaluateSettings;
  seed: number;
  classes: string[];
}

function forecastOf(filing: Surveyed, { answer, likelier, probabilities = {}, output }: Prediction): Forecast {
  const label = answer ?? String(likelier);
  const chances = { probability: ofLabel(probabilities, label), ...forecastChances(probabilities) };
  return { ...factsOf(filing), label, ...chances, parsed: answer !== null, output, file: filing.path };
}

export async function forecaster(
  { folder, usage, template }: Source,
  { data, prompt, evaluate, seed, classes }: Settings,
  job: Job,
): Promise<(filings: Surveyed[], engine: Sampler) => Promise<Forecast[]>> {
  const tokenizer = await ChatTokenizer.open(folder, folder, prompt.template ?? template);
  await checkUserTemplate(tokenizer);
  const memory = usage?.memory ?? {};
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
          episode: { prompt: (reader: Reader) => promptTokens(line, reader) },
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
