import { returnAfter, UNLABELLED } from "../outcome.js";
import { rankedClasses } from "../prepare/quantiles.js";
import type { Target } from "./target.js";

/** The return, ranked within its period, so that the market's own move sets no label. */
export const relative: Target = {
  question: {
    brief: "judge how its stock will do beside other companies'",
    asks: (classes) =>
      `Beside other companies', will the stock's return in the {horizon} days after this filing be ${classes}?`,
    fact: "Return of the stock after the filing, beside other companies'",
    classes: rankedClasses,
  },
  labelColumn: "ignored",
  reads: "classes",
  outcomeOf(filing, prices, settings) {
    const outcome = returnAfter({ ...filing, label: undefined }, prices, settings);
    if (outcome === UNLABELLED) return "no return or prices";
    return typeof outcome === "string" ? outcome : { ...outcome, value: Number(outcome.return) };
  },
};
