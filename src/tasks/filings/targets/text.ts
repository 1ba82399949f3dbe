import { withoutPrices } from "../outcome.js";
import type { Target } from "./target.js";

/** Loss on the filing's own text, which is known on the day it is filed. */
export const text: Target = {
  labelColumn: "ignored",
  outcomeOf: ({ filingDate }) => withoutPrices(filingDate),
};
