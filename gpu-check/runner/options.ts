import { join, resolve } from "node:path";
import { Argument, Command, InvalidArgumentError } from "commander";
import { uniq } from "es-toolkit";
import { packageFolder } from "../../src/support/places.js";
import { PARTS } from "../parts/index.js";

/** Leaves a minute of ten for unpacking and clearing up. */
const LIMIT_SECONDS = 540;

export interface Options {
  parts: string[];
  cpuRehearsal: boolean;
  out: string;
  work: string;
  limit: number;
}

function seconds(text: string): number {
  if (Number(text) > 0 && Number(text) < 600) return Number(text);
  throw new InvalidArgumentError("It must be above 0 and below 600.");
}

export function readOptions(): Options {
  const names = PARTS.map(({ name }) => name);
  const command = new Command("run")
    .description(
      "Checks gainchain on this machine's first GPU. GAINCHAIN_PYTHON names the interpreter (default: python3).",
    )
    .addArgument(new Argument("[part...]", "by default all").choices(names))
    .option("--out <dir>", "where the JSON goes; $OUT if that is set", process.env.OUT || "results")
    .option("--work <dir>", "for models and caches, which later parts use again", join(packageFolder, "work"))
    .option("--limit <seconds>", "for each part", seconds, LIMIT_SECONDS)
    .option("--cpu-rehearsal", "use the CPU and small shapes, to try the check itself", false)
    .addHelpText("after", `\nParts:\n${PARTS.map(({ name, about }) => `  ${name.padEnd(13)}${about}`).join("\n")}`)
    .parse();
  const { out, work, ...rest } = command.opts<Omit<Options, "parts">>();
  return {
    ...rest,
    out: resolve(out),
    work: resolve(work),
    parts: command.args.length > 0 ? uniq(command.args) : names,
  };
}
