import type { Command } from "commander";
import type { ServeOptions } from "../../api/serve.js";
import { servedMethods } from "../../learn/registry.js";
import { phaseOption, repeatable } from "../options.js";
import type { Shell } from "../shell.js";

export function defineServe(command: Command, shell: Shell): void {
  command
    .description("answer OpenAI's requests from a state, and go on learning from feedback")
    .argument("<source>", "a run, a checkpoint, a learner or a Hub id")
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
        if (event.type !== "listening" && event.type !== "done") shell.display.show(event);
        else shell.display.finish();
        if (event.type === "listening") shell.print(`Serving at ${event.url}`);
      }
    });
}
