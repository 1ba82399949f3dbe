import type { Command } from "commander";
import type { RollbackOptions, RolledBack } from "../../api/rollback.js";
import type { ServeOptions } from "../../api/serve.js";
import { servedMethods } from "../../learn/registry.js";
import { briefly, shellWord } from "../../support/words.js";
import { type JsonFlag, jsonOption, phaseOption, repeatable } from "../options.js";
import type { Shell } from "../shell.js";

export function defineServe(command: Command, shell: Shell): void {
  command
    .description("answer OpenAI's requests from a state, and go on learning from feedback")
    .argument("<source>", "a run, a checkpoint, a learner or a Hub id")
    .option("--follow", "move to each state that the run accepts, with the learners")
    .option("--host <host>", "any but loopback needs a key in GAINCHAIN_API_KEY (default: 127.0.0.1)")
    .option("--port <port>", "0 takes a free one (default: 8000)", Number)
    .option("--learn <method>", `how learners learn: ${[...servedMethods().keys()].join(", ")}`)
    .option("--learners <dir>", "where they are kept (default: learners)")
    .addOption(phaseOption())
    .addOption(repeatable("--set <key.path=value>", "change a setting, such as learn.rank=16 or limits.queue=64"))
    .action(async (source: string, flags: ServeOptions) => {
      // Imported on use, so that the help is shown without loading the HTTP library.
      const { serve } = await import("../../api/serve.js");
      for await (const event of serve(source, flags)) {
        if (event.type === "moved") shell.display.line(`Now serving ${event.state}`);
        else if (event.type !== "listening" && event.type !== "done") shell.display.show(event);
        else shell.display.finish();
        if (event.type === "listening") shell.print(`Serving at ${event.url}`);
      }
    });
}

function rolledBackText({ phase, passedOver }: RolledBack, folder: string): string {
  const release = `gainchain rollback ${shellWord(folder)} --release`;
  const inPlace = passedOver.length > 0 ? `, in place of ${briefly(passedOver)}` : "";
  return `The latest state is ${phase}${inPlace}. Whatever the run accepts, it stays so until:\n  ${release}`;
}

export function defineRollback(command: Command, shell: Shell): void {
  command
    .description("send a run's latest state, and the servers that follow it, back to an earlier one")
    .argument("<run>", "a run folder")
    .option("--phase <name>", "an accepted phase, or base (default: the one before the latest)")
    .option("--release", "make the newest accepted state the latest again")
    .addOption(jsonOption())
    .action(async (folder: string, flags: RollbackOptions & JsonFlag) => {
      const { rollback } = await import("../../api/rollback.js");
      shell.printResult(await shell.follow(rollback(folder, flags)), flags, (result) =>
        flags.release
          ? `The latest state is ${result.phase}, and moves with each phase that is accepted.`
          : rolledBackText(result, folder),
      );
    });
}
