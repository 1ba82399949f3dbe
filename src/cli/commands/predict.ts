import { type Command, Option } from "commander";
import type { Forecast } from "../../api/deploy/forecast.js";
import { type PredictOptions, predict } from "../../api/predict.js";
import { forecastColumns } from "../../core/up-fields.js";
import { csvText } from "../../report/csv.js";
import { jsonLinesText } from "../../support/json.js";
import { cell, table } from "../../support/words.js";
import { type EngineFlag, engineOption, indexOption, phaseOption, setOption } from "../options.js";
import { nearPath, type Shell } from "../shell.js";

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

const FORMATS = {
  table: forecastTable,
  jsonl: jsonLinesText,
  csv: (forecasts: Forecast[]) => csvText(forecasts.map(forecastColumns)),
};

type Flags = Omit<PredictOptions, "engine"> & EngineFlag & { format: keyof typeof FORMATS };

export function definePredict(command: Command, shell: Shell): void {
  command
    .description("answer about new filings, with the prompt and memory that the state was trained with")
    .argument("<checkpoint>", "a run, a checkpoint, an export or a Hub id")
    .argument("<path...>", "filings: files, folders, globs or hf://datasets/OWNER/NAME/PATH")
    .addOption(new Option("--format <format>", "of the output").choices(Object.keys(FORMATS)).default("table"))
    .addOption(new Option("--json", "the same as --format jsonl").implies({ format: "jsonl" }))
    .addOption(phaseOption())
    .addOption(engineOption())
    .addOption(indexOption())
    .option("--recipe <file>", "take the prompt and data settings from a recipe")
    .addOption(setOption())
    .action(async (source: string, paths: string[], { engine, format, ...flags }: Flags) => {
      const forecasts = await shell.follow(
        predict(source, paths, { ...flags, engine: { kind: engine }, signal: shell.signal }),
      );
      shell.print(FORMATS[format](forecasts).trimEnd());
    });
}
