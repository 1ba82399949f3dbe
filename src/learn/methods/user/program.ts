// Runs a user's method, in the process that method.ts starts.
import { serialize } from "node:v8";
import { omit } from "es-toolkit";
import { ChatTokenizer } from "../../../core/chat/tokenizer.js";
import type { Example } from "../../../core/learner.js";
import { at } from "../../../support/lists.js";
import { serve } from "../../../support/user-code/serve.js";
import type { Attempt, OwnMethod, OwnSettings, Turn } from "./method.js";

serve((exported, { use }) => {
  const method = Object(exported) as OwnMethod;
  let phase: Pick<Turn<OwnSettings>, "tokenizer" | "examples">;
  /** The controller supplies the signal, and functions can't be sent. */
  const switches = (options: object = {}): object => omit(options as Record<string, unknown>, ["signal", "onProgress"]);
  const tools: Pick<Turn<OwnSettings>, "engine" | "attempt" | "reflect"> = {
    engine: {
      score: (rows, options) => use("score", rows, switches(options)),
      scoreTop: (rows, count, options) => use("scoreTop", rows, count, switches(options)),
      sample: (prompts, decoding, options) => use("sample", prompts, decoding, switches(options)),
    },
    attempt: async (examples, options) =>
      (await use<Attempt[]>("attempt", examples, options)).map((attempt, row) => ({
        ...attempt,
        example: at(examples, row),
      })),
    reflect: (prompts, form) => use("reflect", prompts, form),
  };
  return {
    offers: () => ({ step: typeof method.step === "function", trainsAdapters: Boolean(method.trainsAdapters) }),

    async begin(checkpoint: string, examples: Example[], template?: string): Promise<void> {
      phase = { tokenizer: await ChatTokenizer.open(checkpoint, checkpoint, template), examples };
    },

    async step(
      turn: Omit<Turn<OwnSettings>, keyof typeof phase | keyof typeof tools | "batch"> & {
        batch: (number | Example)[];
      },
    ) {
      const batch = turn.batch.map((row) => (typeof row === "number" ? at(phase.examples, row) : row));
      const outcome: unknown = (await method.step({ ...turn, ...phase, ...tools, batch })) ?? {};
      if (typeof outcome !== "object" || Array.isArray(outcome))
        return Array.isArray(outcome) ? "a list" : `a ${typeof outcome}`;
      const { rows, ...rest } = outcome as Record<string, unknown>;
      // Here, so that what can't be sent or saved is reported as the module's fault.
      serialize(rows);
      return { ...JSON.parse(JSON.stringify(rest)), rows };
    },
  };
});
