import { deviation } from "d3-array";
import { dailyLogReturns, pricedWindow } from "../outcome.js";
import { rankedClasses } from "../prepare/quantiles.js";
import { Prices } from "../prices/market.js";
import type { Target } from "./target.js";

/** The standard deviation of daily log returns over the window, ranked within its period. */
export const volatility: Target = {
  question: {
    brief: "judge how volatile its stock will be beside other companies'",
    asks: (classes) =>
      `Beside other companies', will the stock's volatility in the {horizon} days after this filing be ${classes}?`,
    fact: "Volatility of the stock after the filing, beside other companies'",
    classes: rankedClasses,
  },
  labelColumn: "ignored",
  reads: "classes",
  needsPrices: true,
  outcomeOf(filing, prices = new Prices(), settings) {
    const window = pricedWindow(filing, prices, settings);
    if (typeof window === "string") return window;
    const returns = dailyLogReturns(filing, window, prices, settings);
    if (typeof returns === "string") return returns;
    const value = deviation(returns);
    return value === undefined ? "under three closes in its window" : { ...window, value, trade: null };
  },
};
