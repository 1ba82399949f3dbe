import { existsSync } from "node:fs";
import { join } from "node:path";
import { TextTokenizer } from "../core/chat/tokenizer.js";
import { isAdapter } from "../engines/checkpoint/files.js";
import { readModelConfig } from "../engines/checkpoint/model-config.js";
import { withOomRetry } from "../engines/memory/oom-retry.js";
import { type EngineOptions, withModel } from "../engines/open.js";
import { InputError } from "../support/errors.js";
import { type Events, eventsOf, type JobOptions, meter } from "../support/job.js";
import { at } from "../support/lists.js";
import { resolveFrom } from "../support/places.js";
import { count, counted } from "../support/words.js";
import { openCheckpoint, openSource, runOfLatest, type SourceOptions } from "./deploy/source.js";

export interface ScoreOptions extends JobOptions, SourceOptions, EngineOptions {
  /** On by default. */
  fastWeights?: boolean;
}

export interface Scores {
  tokens: number[];
  /** `logprobs[i]` is for `tokens[i + 1]`. */
  logprobs: number[];
}

/** Each token's log-probability along a document, with no special token added but the BOS that its rows of text begin with. */
export function score(checkpoint: string, text: string, options: ScoreOptions = {}): Events<Scores> {
  return eventsOf(options, async (job) => {
    const path = resolveFrom(".", checkpoint);
    // A whole checkpoint needs nothing from its run, and is scored even if it was edited there.
    const isWhole = existsSync(join(path, "config.json")) && !isAdapter(path) && options.phase === undefined;
    const isAlone = isWhole && !(await runOfLatest(path));
    const source = await (isAlone ? openCheckpoint(checkpoint, job) : openSource(checkpoint, options, job));
    const { folder } = source;
    const { context } = await readModelConfig(folder, checkpoint, job);
    const tokenizer = await TextTokenizer.open(folder);
    const tokens = tokenizer.textStart.concat(await tokenizer.encode(text));
    if (tokens.length < 2 || tokens.length > context) {
      throw new InputError(
        `The text has ${counted(tokens.length, "token")}. This model scores 2 to ${count(context)}.`,
      );
    }
    return withModel(source, options, job, async (engine) => {
      const onProgress = meter(job, "Scoring", "tokens", tokens.length);
      const call = { ...job, fastWeights: options.fastWeights, onProgress };
      const scores = await withOomRetry(engine, job, () => engine.score([{ tokens: Int32Array.from(tokens) }], call));
      return { tokens, logprobs: [...at(scores, 0)] };
    });
  });
}
