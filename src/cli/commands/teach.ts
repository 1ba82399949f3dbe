import type { Command } from "commander";
import type { TeachOptions } from "../../api/teach.js";
import { GainchainError } from "../../support/errors.js";
import { briefly, count, counted } from "../../support/words.js";
import type { Shell } from "../shell.js";

export function defineTeach(command: Command, shell: Shell): void {
  command
    .description("send logged feedback to a running server's learner")
    .argument("<file>", "JSONL: each row has messages, and an answer, or a reply with a reward or text")
    .requiredOption("--learner <name>", "made if it is new")
    .option("--url <url>", "the server's (default: http://127.0.0.1:8000/v1)")
    .action(async (file: string, flags: TeachOptions) => {
      const { teach } = await import("../../api/teach.js");
      const { learned, repeated, takenBack, refused } = await shell.follow(teach(file, flags));
      shell.print(`Learned: ${count(learned)}. Had before: ${count(repeated)}. Taken back: ${count(takenBack)}.`);
      if (refused.length === 0) return;
      const lines = briefly(refused.map(({ line }) => `line ${line}`));
      throw new GainchainError(
        `${counted(refused.length, "row")} couldn't be used: ${lines}. Mend the file, and run this again.`,
      );
    });
}
