import type { Command } from "commander";
import { type SubmitOptions, submit } from "../api/submit.js";
import { shellWord } from "../support/words.js";
import { outOption, recipeArgument, replaceOption, setOption } from "./options.js";
import { nearPath, type Shell } from "./shell.js";

export function addSubmit(program: Command, shell: Shell): void {
  program
    .command("submit")
    .description("run a recipe as a Slurm job that requeues itself until the chain is done")
    .addArgument(recipeArgument())
    .addOption(outOption())
    .addOption(setOption())
    .addOption(replaceOption())
    .option("--dry-run", "print the job's script, and do nothing else")
    .action(async (recipe: string, options: SubmitOptions) => {
      const { folder, script, jobId } = await shell.follow(submit(recipe, { ...options, signal: shell.signal }));
      shell.print(
        jobId
          ? `Submitted job ${jobId}. To follow it:\n  gainchain status ${shellWord(nearPath(folder))}`
          : script.trimEnd(),
      );
    });
}
