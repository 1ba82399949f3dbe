import { Option } from "commander";

export function repeatable(flags: string, description: string): Option {
  return new Option(flags, `${description} (repeatable)`).argParser((value, earlier?: string[]) => [
    ...(earlier ?? []),
    value,
  ]);
}

export const setOption = (): Option => repeatable("--set <key.path=value>", "change a setting of the recipe");

export const jsonOption = (): Option => new Option("--json", "print JSON");

export const outOption = (): Option => new Option("--out <dir>", "the run folder (default: checkpoints/<name>)");

export const replaceOption = (): Option => new Option("--replace", "let a changed recipe replace finished phases");
