// The commands that use a trained state.

import { type Command, Option } from "commander";
import { mean, range } from "es-toolkit";
import { EXPORT_FORMATS, type ExportOptions, exportModel } from "../../api/export.js";
import { type Forecast, type PredictOptions, predict } from "../../api/predict.js";
import type { PushOptions } from "../../api/push.js";
import { type Scores, score } from "../../api/score.js";
import { forecastColumns } from "../../core/up-fields.js";
import { csvText } from "../../report/csv.js";
import { readText } from "../../support/files/text-files.js";
import { jsonLinesText } from "../../support/json.js";
import { cell, count, counted, listed, table } from "../../support/words.js";
import {
  type EngineFlag,
  engineOption,
  indexOption,
  type JsonFlag,
  jsonOption,
  phaseOption,
  setOption,
} from "../options.js";
import { nearPath, type Shell } from "../shell.js";

function fastWeightsOption(description: string): Option {
  return new Option("--fast-weights <state>", description).choices(["on", "off"]).default("on");
}

function allowHarmOption(): Option {
  return new Option("--allow-harm", "take a run's state even if its evaluation shows that it did harm");
}

function forecastTable(forecasts: Forecast[]): string {
  const rows = forecasts.map(({ id, company, ticker, filingDate, label, probability, parsed, file }) => [
    ...[cell(nearPath(file), 30, "end"), cell(company ?? id, 30), cell(ticker, 8), filingDate ?? "?"],
    ...[cell(label, 30) + (parsed ? "" : "*"), probability.toFixed(2)],
  ]);
  const footnote = forecasts.some(({ parsed }) => !parsed)
    ? "\n\n* The model's answer had no label, so this is the likeliest one."
    : "";
  return `${table([["file", "company", "ticker", "filed", "label", "probability"], ...rows])}${footnote}`;
}

const FORECAST_FORMATS = {
  table: forecastTable,
  jsonl: jsonLinesText,
  csv: (forecasts: Forecast[]) => csvText(forecasts.map(forecastColumns)),
};

type PredictFlags = Omit<PredictOptions, "engine"> & EngineFlag & { format: keyof typeof FORECAST_FORMATS };

export function definePredict(command: Command, shell: Shell): void {
  command
    .description("answer about new filings, with the prompt and memory that the state was trained with")
    .argument("<checkpoint>", "a run, a checkpoint, an export or a Hub id")
    .argument("<path...>", "filings: files, folders, globs or hf://datasets/OWNER/NAME/PATH")
    .addOption(new Option("--format <format>", "of the output").choices(Object.keys(FORECAST_FORMATS)).default("table"))
    .addOption(new Option("--json", "the same as --format jsonl").implies({ format: "jsonl" }))
    .addOption(phaseOption())
    .addOption(engineOption())
    .addOption(indexOption())
    .option("--recipe <file>", "take the prompt and data settings from a recipe")
    .addOption(setOption())
    .action(async (source: string, paths: string[], { engine, format, ...flags }: PredictFlags) => {
      const forecasts = await shell.follow(predict(source, paths, { ...flags, engine: { kind: engine } }));
      shell.print(FORECAST_FORMATS[format](forecasts).trimEnd());
    });
}

const MAX_ROWS = 16;

function scoresText({ tokens, logprobs }: Scores): string {
  // A power of two, as chunks usually are.
  const width = 2 ** Math.max(3, Math.ceil(Math.log2(logprobs.length / MAX_ROWS)));
  const rows = range(Math.ceil(logprobs.length / width)).map((index) => {
    const slice = logprobs.slice(index * width, (index + 1) * width);
    return [`${count(index * width)}-${count(index * width + slice.length - 1)}`, (-mean(slice)).toFixed(4)];
  });
  const loss = -mean(logprobs);
  const overall = `${count(tokens.length)} tokens, mean loss ${loss.toFixed(4)}, perplexity ${Math.exp(loss).toFixed(2)}`;
  return `${table([["positions", "loss"], ...rows])}\n\n${overall}`;
}

type ScoreFlags = EngineFlag & JsonFlag & { text: string; phase?: string; fastWeights: "on" | "off" };

export function defineScore(command: Command, shell: Shell): void {
  command
    .description("a checkpoint's loss along a document")
    .argument("<checkpoint>", "a run, a checkpoint, an export or a Hub id")
    .requiredOption("--text <file>", "the document")
    .addOption(fastWeightsOption("whether TTT layers update"))
    .addOption(phaseOption())
    .addOption(engineOption())
    .addOption(jsonOption())
    .action(async (checkpoint: string, { text, json, engine, fastWeights, phase }: ScoreFlags) => {
      const options = { phase, fastWeights: fastWeights === "on", engine: { kind: engine }, signal: shell.signal };
      const scores = await shell.follow(score(checkpoint, await readText(text), options));
      shell.print(json ? JSON.stringify(scores) : scoresText(scores));
    });
}

type ExportFlags = Omit<ExportOptions, "engine" | "fastWeights"> & EngineFlag & { fastWeights: "on" | "off" };

const DTYPES = ["float32", "bfloat16", "float16"];

export function defineExport(command: Command, shell: Shell): void {
  command
    .description("convert a checkpoint for deployment, and check the result against it")
    .argument("<checkpoint>", "a run, a checkpoint or a Hub id")
    .addOption(
      new Option(
        "--format <format>",
        "merged is a whole Hugging Face checkpoint, and adapter is one LoRA adapter on the base",
      )
        .choices(EXPORT_FORMATS)
        .default("onnx"),
    )
    .requiredOption("--out <dir>", "where to write it")
    .addOption(new Option("--dtype <dtype>", "of a merged checkpoint (default: the source's)").choices(DTYPES))
    .addOption(fastWeightsOption("off leaves the TTT modules out of a merged checkpoint, as llama.cpp needs"))
    .addOption(phaseOption())
    .addOption(allowHarmOption())
    .addOption(
      engineOption("what computes the source's side of the check (default: torch, or tfjs if only that is set up)", [
        "torch",
        "tfjs",
      ]),
    )
    .action(async (source: string, { engine, fastWeights, ...flags }: ExportFlags) => {
      const options = { ...flags, fastWeights: fastWeights === "on", engine: { kind: engine } };
      const { folder, check, notInWeights } = await shell.follow(exportModel(source, options));
      const within = `its log-probabilities are within ${check.difference.toExponential(1)} of the source's`;
      const lacking = ` weights alone. The lessons in its ${listed(notInWeights)} aren't in those`;
      shell.print(
        `Wrote ${nearPath(folder)}. Over ${counted(check.tokens, "token")}, ${within}${notInWeights.length > 0 ? lacking : ""}.`,
      );
    });
}

export function definePush(command: Command, shell: Shell): void {
  command
    .description("upload a checkpoint to the Hugging Face Hub, with a model card")
    .argument("<checkpoint>", "a run, a checkpoint or a Hub id")
    .argument("<repository>", "as OWNER/NAME")
    .addOption(phaseOption())
    .addOption(allowHarmOption())
    .option("--public", "make a public repository, or upload to one (default: private)")
    .option("--with-memory", "upload the memory too, which holds training rows or text written from them")
    .action(async (source: string, repository: string, flags: PushOptions) => {
      // Imported on use, since a model card needs the report's code, and the other commands here don't.
      const { push } = await import("../../api/push.js");
      const { url, isPrivate, files } = await shell.follow(push(source, repository, flags));
      shell.print(`Uploaded ${counted(files.length, "file")} to ${url}, which is ${isPrivate ? "private" : "public"}.`);
    });
}
