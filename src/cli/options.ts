import { Option } from "commander";

export function repeatable(flags: string, description: string): Option {
  return new Option(flags, `${description} (repeatable)`).argParser((value, earlier?: string[]) => [
    ...(earlier ?? []),
    value,
  ]);
}

export const setOption = (): Option => repeatable("--set <key.path=value>", "change a setting of the recipe");

export const jsonOption = (): Option => new Option("--json", "print JSON");
