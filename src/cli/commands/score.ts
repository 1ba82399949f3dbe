import { type Command, Option } from "commander";
import { mean, range } from "es-toolkit";
import { type Scores, score } from "../../api/score.js";
import { readText } from "../../support/files/text-files.js";
import { count, table } from "../../support/words.js";
import { type EngineFlag, engineOption, type JsonFlag, jsonOption, phaseOption } from "../options.js";
import type { Shell } from "../shell.js";

const MAX_ROWS = 16;

function scoresText({ tokens, logprobs }: Scores): string {
  // A power of two, as chunks usually are.
  const width = 2 ** Math.max(3, Math.ceil(Math.log2(logprobs.length / MAX_ROWS)));
  const rows = range(Math.ceil(logprobs.length / width)).map((index) => {
    const slice = logprobs.slice(index * width, (index + 1) * width);
    return [`${count(index * width)}-${count(index * width + slice.length - 1)}`, (-mean(slice)).toFixed(4)];
  });
  const loss = -mean(logprobs);
  const overall = `${count(tokens.length)} tokens, mean loss ${loss.toFixed(4)}, perplexity ${Math.exp(loss).toFixed(2)}`;
  return `${table([["positions", "loss"], ...rows])}\n\n${overall}`;
}

interface Flags extends EngineFlag, JsonFlag {
  text: string;
  phase?: string;
  fastWeights: "on" | "off";
}

export function defineScore(command: Command, shell: Shell): void {
  command
    .description("a checkpoint's loss along a document")
    .argument("<checkpoint>", "a run, a checkpoint, an export or a Hub id")
    .requiredOption("--text <file>", "the document")
    .addOption(new Option("--fast-weights <state>", "whether TTT layers update").choices(["on", "off"]).default("on"))
    .addOption(phaseOption())
    .addOption(engineOption())
    .addOption(jsonOption())
    .action(async (checkpoint: string, flags: Flags) => {
      const options = {
        phase: flags.phase,
        fastWeights: flags.fastWeights === "on",
        engine: { kind: flags.engine },
        signal: shell.signal,
      };
      const scores = await shell.follow(score(checkpoint, await readText(flags.text), options));
      shell.print(flags.json ? JSON.stringify(scores) : scoresText(scores));
    });
}
