import { servedRates } from "../../bench/measurements/serving.js";
import { recordMeasurements } from "../checks/measurements.js";
import { benchSetting } from "../checks/models.js";
import type { Part } from "../runner/part.js";

export const served: Part = {
  name: "served",
  about: "the server's tokens a second for 1, 16 and 64 clients",
  async run(place, record) {
    const measured = await recordMeasurements(record, servedRates(await benchSetting(place, record)));
    // A random model seldom ends its turn, and short replies would time the prefill instead.
    for (const { work, tokens, askedTokens = NaN } of measured)
      record.atLeast(`${work}: share of the tokens asked for that were written`, tokens / askedTokens, 0.5);
  },
};
