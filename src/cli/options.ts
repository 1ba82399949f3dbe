import { Argument, Option } from "commander";
import { ENGINE_KINDS, type EngineSettings } from "../engines/settings.js";

export function repeatable(flags: string, description: string): Option {
  return new Option(flags, `${description} (repeatable)`).argParser((value, earlier?: string[]) => [
    ...(earlier ?? []),
    value,
  ]);
}

export const DEFAULT_RECIPE = "recipe.yaml";

export const recipeArgument = (): Argument => new Argument("[recipe]", "a YAML or JSON file").default(DEFAULT_RECIPE);

export const setOption = (): Option => repeatable("--set <key.path=value>", "change a setting of the recipe");

export const jsonOption = (): Option => new Option("--json", "print JSON");

export const pricesOption = (): Option => repeatable("--prices <[ticker=]path>", "prices to label them from");

export const indexOption = (): Option =>
  repeatable("--index <path>", "a table of dates and tickers by file name, id or CIK");

export const outOption = (): Option => new Option("--out <dir>", "the run folder (default: checkpoints/<name>)");

export const replaceOption = (): Option => new Option("--replace", "let a changed recipe replace finished phases");

export const onAcceptOption = (): Option =>
  new Option("--on-accept <command>", "a shell command to run for each accepted phase, which $GAINCHAIN_MODEL holds");

export const exitCodeOption = (): Option =>
  new Option("--exit-code", "exit with 3 if every new phase was refused, and with 4 if none is new");

export const liveOption = (): Option => new Option("--live", "serve a page on loopback that follows the run");

export const livePortOption = (): Option =>
  new Option("--port <port>", "of the live page (default: a free one)").argParser(Number).implies({ live: true });

export const phaseOption = (): Option =>
  new Option("--phase <name>", "of a run (default: its latest), or start for the state that a learner began from");

export function engineOption(
  description = "what computes (default: onnx for an export, and else torch)",
  kinds: readonly string[] = ENGINE_KINDS,
): Option {
  return new Option("--engine <kind>", description).choices(kinds);
}

export interface EngineFlag {
  engine?: EngineSettings["kind"];
}

export interface JsonFlag {
  json?: boolean;
}
