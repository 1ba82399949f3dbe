// Retrieval: later questions are asked with the statements that match them.

import { uniq } from "es-toolkit";
import { z } from "zod";
import { retrievalSettings } from "../../core/retrieval/prompt.js";
import type { Method } from "../method.js";
import { saveEvery, stepsOnly } from "../schedule.js";

export const retrievalMethodSettings = z.strictObject({
  method: z.literal("retrieval").describe("The documents' best statements by BM25, in the prompt. No weight changes."),
  ...retrievalSettings.shape,
  saveEvery: saveEvery(1),
});

export const retrieval: Method<z.output<typeof retrievalMethodSettings>> = {
  needs: "text",
  onlyIndexes: true,
  source: () => "statements",
  rule: ({ method, topK, memoryTokens }) => ({ method, topK, memoryTokens }),
  schedule: (_, rows) => ({ ...stepsOnly(1, rows), order: "given" }),
  step({ batch, memory, settings: { topK, memoryTokens } }) {
    const periods = uniq([...(memory.retrieval?.periods ?? []), ...batch.map(({ period }) => period)]);
    return { memory: { retrieval: { periods, topK, memoryTokens } }, counts: { statements: batch.length } };
  },
};
