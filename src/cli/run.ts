import type { Command } from "commander";
import { type ForkOptions, fork } from "../api/fork.js";
import { evaluate, type RunEvents, type RunOptions, resume, run } from "../api/run.js";
import { type EngineFlag, engineOption, outOption, recipeArgument, replaceOption, setOption } from "./options.js";
import { printReport } from "./report.js";
import type { Shell } from "./shell.js";

export function addRunCommands(program: Command, shell: Shell): void {
  const { signal } = shell;
  async function finish(events: RunEvents): Promise<void> {
    printReport(await shell.follow(events), shell);
  }

  program
    .command("run")
    .description("prepare, train, evaluate and report; run again, it resumes")
    .addArgument(recipeArgument())
    .addOption(engineOption("in place of the recipe's engine.kind", ["torch", "tfjs"]))
    .addOption(outOption())
    .addOption(setOption())
    .addOption(replaceOption())
    .action((recipe: string, { engine, set = [], ...options }: RunOptions & EngineFlag) =>
      finish(run(recipe, { ...options, set: engine ? [...set, `engine.kind=${engine}`] : set, signal })),
    );

  program
    .command("resume")
    .description("continue a run from its folder")
    .argument("<dir>")
    .addOption(setOption())
    .addOption(replaceOption())
    .action((folder: string, options: RunOptions) => finish(resume(folder, { ...options, signal })));

  program
    .command("fork")
    .description("start a new run from one of another's phases, with other settings after it")
    .argument("<dir>")
    .requiredOption("--phase <name>", "the last phase that is kept")
    .requiredOption("--out <dir>", "the new run's folder")
    .option("--recipe <file>", "for all that comes after that phase (default: the run's own)")
    .addOption(setOption())
    .action((folder: string, options: ForkOptions) => finish(fork(folder, { ...options, signal })));

  program
    .command("evaluate")
    .description("the gain of checkpoints trained elsewhere")
    .argument("<checkpoint...>", "folders or Hub ids")
    .requiredOption("--recipe <file>", "gives the stateless model, the held-out rows and the prompt")
    .option("--periods <list>", "the last period each was trained on (default: the recipe's phases)", (list) =>
      list.split(","),
    )
    .option("--out <dir>", "where the results go (default: checkpoints/<name>-evaluate)")
    .addOption(setOption())
    .action((checkpoints: string[], options: RunOptions & { recipe: string; periods?: string[] }) =>
      finish(evaluate(checkpoints, options.recipe, { ...options, signal })),
    );
}
