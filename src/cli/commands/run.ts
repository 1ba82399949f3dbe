import { type Command, Option } from "commander";
import { type ForkOptions, fork } from "../../api/fork.js";
import { AlreadyExtendingError, evaluate, type RunOptions, resume, run } from "../../api/run.js";
import { type SubmitOptions, submit } from "../../api/submit.js";
import { watch } from "../../api/watch.js";
import { shellWord } from "../../support/words.js";
import {
  type EngineFlag,
  engineOption,
  liveOption,
  livePortOption,
  onAcceptOption,
  outOption,
  recipeArgument,
  replaceOption,
  setOption,
} from "../options.js";
import { type OutcomeFlags, printNothingNew, printOutcome, withOutcomeOptions } from "../outcome.js";
import { nearPath, type Shell } from "../shell.js";
import { printReport, reportText } from "./report.js";

type RunFlags = RunOptions & OutcomeFlags;

/** Prints each report that differs from the one before. */
async function printWatch(recipe: string, options: RunFlags, shell: Shell): Promise<void> {
  let printed: string | undefined;
  try {
    for await (const event of watch(recipe, options)) {
      if (event.type === "ran") {
        const text = options.json ? JSON.stringify(event.result) : reportText(event.result);
        shell.display.finish();
        if (text !== printed) shell.print(text);
        printed = text;
      } else if (event.type !== "failed" && event.type !== "done") shell.display.show(event);
    }
  } finally {
    shell.display.finish();
  }
}

async function printRun(recipe: string, options: RunFlags, shell: Shell): Promise<void> {
  await printOutcome(run(recipe, options), options, shell).catch((error) => {
    if (!(error instanceof AlreadyExtendingError)) throw error;
    shell.display.line(error.message);
    printNothingNew(options, shell);
  });
}

export function defineRun(command: Command, shell: Shell): void {
  withOutcomeOptions(command)
    .description("prepare, train, evaluate and report; run again, it resumes")
    .addArgument(recipeArgument())
    .addOption(engineOption("in place of the recipe's engine.kind", ["torch", "tfjs"]))
    .addOption(outOption())
    .addOption(setOption())
    .addOption(replaceOption())
    .addOption(liveOption())
    .addOption(livePortOption())
    .addOption(
      new Option("--watch", "stay up, and extend a chain with periods: all whenever a period is complete").conflicts(
        "exitCode",
      ),
    )
    .action((recipe: string, { engine, set = [], watch, ...options }: RunFlags & EngineFlag & { watch?: true }) => {
      const changes = engine ? [...set, `engine.kind=${engine}`] : set;
      return (watch ? printWatch : printRun)(recipe, { ...options, set: changes }, shell);
    });
}

export function defineResume(command: Command, shell: Shell): void {
  withOutcomeOptions(command)
    .description("continue a run from its folder")
    .argument("<dir>")
    .addOption(setOption())
    .addOption(replaceOption())
    .addOption(liveOption())
    .addOption(livePortOption())
    .action((folder: string, options: RunFlags) => printOutcome(resume(folder, options), options, shell));
}

export function defineFork(command: Command, shell: Shell): void {
  withOutcomeOptions(command)
    .description("start a new run from one of another's phases, with other settings after it")
    .argument("<dir>")
    .requiredOption("--phase <name>", "the last phase that is kept")
    .requiredOption("--out <dir>", "the new run's folder")
    .option("--recipe <file>", "for all that comes after that phase (default: the run's own)")
    .addOption(setOption())
    .action((folder: string, options: ForkOptions & OutcomeFlags) =>
      printOutcome(fork(folder, options), options, shell),
    );
}

export function defineEvaluate(command: Command, shell: Shell): void {
  command
    .description("the gain of checkpoints trained elsewhere")
    .argument("<checkpoint...>", "folders or Hub ids")
    .requiredOption("--recipe <file>", "gives the stateless model, the held-out rows and the prompt")
    .option(
      "--periods <list>",
      "the last period each was trained on (default: that of the phase with its name or position)",
      (list) => list.split(","),
    )
    .option("--out <dir>", "where the results go (default: checkpoints/<name>-evaluate)")
    .addOption(setOption())
    .action((checkpoints: string[], options: RunOptions & { recipe: string; periods?: string[] }) =>
      printReport(evaluate(checkpoints, options.recipe, options), shell),
    );
}

export function defineSubmit(command: Command, shell: Shell): void {
  command
    .description("run a recipe as a Slurm job that requeues itself until the chain is done")
    .addArgument(recipeArgument())
    .addOption(outOption())
    .addOption(setOption())
    .addOption(replaceOption())
    .addOption(onAcceptOption())
    .option("--dry-run", "print the job's script, and do nothing else")
    .action(async (recipe: string, options: SubmitOptions) => {
      const { folder, script, jobId } = await shell.follow(submit(recipe, options));
      shell.print(
        jobId
          ? `Submitted job ${jobId}. To follow it:\n  gainchain status ${shellWord(nearPath(folder))}`
          : script.trimEnd(),
      );
    });
}
