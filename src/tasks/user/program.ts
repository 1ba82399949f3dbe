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

    /** As JSON, so that they are what the rows of a file would be. */
    async rows(side: "train" | "eval"): Promise<string[]> {
      const given = (await task[side]?.()) ?? [];
      if (typeof given !== "object" || !(Symbol.iterator in given || Symbol.asyncIterator in given))
        throw new Error(
          `it gave ${inspect(given, { depth: 0, maxStringLength: 40 })}, but must give a list of rows, or yield them.`,
        );
      const rows: string[] = [];
      let [size, reportedAt] = [0, Date.now()];
      for await (const row of given) {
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

    /** What is no reward comes back as its description, since not everything can be sent. */
    async score(output: string, row: ChatLine): Promise<{ reward: number; feedback?: string } | string> {
      const given: unknown = await score?.(output, row);
      const { reward, feedback, ...others }: Record<string, unknown> =
        typeof given === "object" ? { ...given } : { reward: given };
      const [unknown] = Array.isArray(given) ? [] : Object.keys(others);
      if (unknown) throw new Error(`it gave ${unknownKeyText([], unknown, ["reward", "feedback"])}`);
      if ((typeof reward === "boolean" || typeof reward === "number") && typeof (feedback ?? "") === "string")
        return { reward: Number(reward), ...(feedback ? { feedback: String(feedback) } : {}) };
      return inspect(given, { depth: 0, maxStringLength: 40, breakLength: Infinity });
    },
  };
});
