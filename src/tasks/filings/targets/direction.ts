import { DIRECTIONS } from "../filing.js";
import { returnAfter } from "../outcome.js";
import type { Target } from "./target.js";

export const direction: Target = {
  question: {
    brief: "judge where its stock goes next",
    asks: (classes) => `Will the stock be ${classes} {horizon} days after this filing?`,
    fact: "Direction of the stock after the filing",
    classes: () => [...DIRECTIONS],
  },
  labelColumn: "directions",
  outcomeOf: returnAfter,
};
