import { Command, CommanderError } from "commander";
import { codeOf, GainchainError, InputError, messageOf, StoppedError } from "../support/errors.js";
import { packageVersion } from "../support/places.js";
import { Shell } from "./shell.js";

const EXIT = { failed: 1, badInput: 2, stopped: 75 };

/** Every command, in the order of the help. Modules are imported on use, so that a command starts sooner. */
const COMMANDS = Object.entries<() => Promise<(command: Command, shell: Shell) => void>>({
  download: async () => (await import("./commands/download.js")).defineDownload,
  init: async () => (await import("./commands/init.js")).defineInit,
  filings: async () => (await import("./commands/filings.js")).defineFilings,
  plan: async () => (await import("./commands/plan.js")).definePlan,
  prepare: async () => (await import("./commands/plan.js")).definePrepare,
  run: async () => (await import("./commands/run.js")).defineRun,
  resume: async () => (await import("./commands/run.js")).defineResume,
  fork: async () => (await import("./commands/run.js")).defineFork,
  evaluate: async () => (await import("./commands/run.js")).defineEvaluate,
  submit: async () => (await import("./commands/run.js")).defineSubmit,
  status: async () => (await import("./commands/status.js")).defineStatus,
  report: async () => (await import("./commands/report.js")).defineReport,
  score: async () => (await import("./commands/deploy.js")).defineScore,
  predict: async () => (await import("./commands/deploy.js")).definePredict,
  serve: async () => (await import("./commands/serve.js")).defineServe,
  rollback: async () => (await import("./commands/serve.js")).defineRollback,
  teach: async () => (await import("./commands/teach.js")).defineTeach,
  export: async () => (await import("./commands/deploy.js")).defineExport,
  push: async () => (await import("./commands/deploy.js")).definePush,
  doctor: async () => (await import("./commands/doctor.js")).defineDoctor,
});

/** Prints the error, and returns the exit status. */
function reportError(error: unknown, shell: Shell): number {
  if (error instanceof CommanderError) return EXIT.badInput;
  if (error instanceof StoppedError) {
    shell.display.line(`Stopped. To continue:\n  ${shell.resumeCommand}`);
    return EXIT.stopped;
  }
  // A stack trace helps only with a bug. The file system's errors already name their cause and path.
  const isExpected = error instanceof GainchainError || codeOf(error)?.match(/^E[A-Z]+$/);
  shell.display.line(`error: ${isExpected || !(error instanceof Error) ? messageOf(error) : error.stack}`);
  if (error instanceof InputError) return EXIT.badInput;
  if (shell.runFolder) shell.display.line(`What was saved is kept. To continue:\n  ${shell.resumeCommand}`);
  return EXIT.failed;
}

/** Returns the exit status. */
export async function main(args: string[], signal: AbortSignal): Promise<number> {
  const shell = new Shell(args, signal);
  signal.addEventListener("abort", () =>
    shell.display.line(`Stopping on ${signal.reason}. Ctrl-C again stops at once.`),
  );
  const program = new Command("gainchain")
    .description("Does a model that keeps training on new filings beat the same model with no memory?")
    .version(packageVersion)
    .showHelpAfterError("(add --help for usage)")
    .configureOutput({ writeOut: (text) => shell.output.write(text) })
    // Each command's options then hold the signal, as the library's functions take it.
    .hook("preAction", (_, command) => void command.setOptionValue("signal", signal))
    .exitOverride();
  // Help and a misspelt command need all the commands.
  const requested = COMMANDS.filter(([name]) => name === args[0]);
  for (const [name, load] of requested.length > 0 ? requested : COMMANDS) (await load())(program.command(name), shell);
  try {
    await program.parseAsync(args, { from: "user" }).catch((error) => {
      // Help and the version end this way.
      if (!(error instanceof CommanderError) || error.exitCode !== 0) throw error;
    });
    await shell.output.checkWritten();
    return shell.exitCode;
  } catch (error) {
    return reportError(error, shell);
  }
}
