// Runs a user's task or scorer, in the process that module.ts starts.
import { inspect } from "node:util";
import type { ChatLine } from "../../core/rows.js";
import { LIMITS } from "../../support/limits.js";
import { checkFunctions, unknownKeyText } from "../../support/unknown-keys.js";
import { serve } from "../../support/user-code/serve.js";
import { bytes, count } from "../../support/words.js";
import type { Scorer } from "../scoring/scorer.js";
import type { Task } from "../stages/read.js";

const PROGRESS_MS = 100;

serve((exported, controller) => {
  const task: Partial<Task> = Object(exported);
  const score = "score" in task ? task.score : (exported as Scorer | undefined);
  return {
    offers() {
      const hasRows = typeof task.eval === "function";
      if (hasRows) checkFunctions(task, ["train", "eval", "score"]);
      return { rows: hasRows, score: typeof score === "function" };
    },

    /** Returns each row as JSON, so that it is read just as a file's row is. */
    async rows(side: "train" | "eval"): Promise<string[]> {
      const source = (await task[side]?.()) ?? [];
      if (typeof source !== "object" || !(Symbol.iterator in source || Symbol.asyncIterator in source))
        throw new Error(
          `it gave ${inspect(source, { depth: 0, maxStringLength: 40 })}, but must give a list of rows, or yield them.`,
        );
      const rows: string[] = [];
      let size = 0;
      let reportedAt = Date.now();
      for await (const row of source) {
        const text = JSON.stringify(row) ?? "null";
        size += text.length;
        if (rows.push(text) > LIMITS.stageRows || size > LIMITS.taskBytes) {
          const limits = `${count(LIMITS.stageRows)} rows or ${bytes(LIMITS.taskBytes)}`;
          throw new Error(`it gave more than the limit of ${limits}. End its rows, or write them to files.`);
        }
        if (Date.now() - reportedAt < PROGRESS_MS) continue;
        controller.progress(rows.length);
        reportedAt = Date.now();
      }
      return rows;
    },

    /** A value that isn't a reward is returned as its description, since not every value can be serialised. */
    async score(output: string, row: ChatLine): Promise<{ reward: number; feedback?: string } | string> {
      const mark: unknown = await score?.(output, row);
      const { reward, feedback, ...others }: Record<string, unknown> =
        typeof mark === "object" ? { ...mark } : { reward: mark };
      const [unknown] = Array.isArray(mark) ? [] : Object.keys(others);
      if (unknown) throw new Error(`it gave ${unknownKeyText([], unknown, ["reward", "feedback"])}`);
      if ((typeof reward === "boolean" || typeof reward === "number") && typeof (feedback ?? "") === "string")
        return { reward: Number(reward), ...(feedback ? { feedback: String(feedback) } : {}) };
      return inspect(mark, { depth: 0, maxStringLength: 40, breakLength: Infinity });
    },
  };
});
