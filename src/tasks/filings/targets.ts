// The values of `data.target`: the questions that filings can be asked.

import { deviation } from "d3-array";
import { uniq } from "es-toolkit";
import { shown } from "../../support/words.js";
import { normalised } from "../scoring/matching.js";
import { type DatedFiling, DIRECTIONS } from "./filing.js";
import {
  dailyLogReturns,
  type PriceOutcome,
  pricedWindow,
  returnAfter,
  statedLabelDate,
  UNLABELLED,
  withoutPrices,
} from "./outcome.js";
import { rankedClasses } from "./prepare/quantiles.js";
import { Prices } from "./prices/security-master.js";
import type { DataSettings, ReadSettings } from "./settings.js";
import { isBlank } from "./tables/table.js";

export interface Question {
  /** Completes "You read a company's annual report and …". */
  brief: string;
  /** Follows the filing. `classes` are spelt as "low or high". */
  asks(classes: string): string;
  /** Introduces the label in a corpus that has labels. */
  fact: string;
  /** In order: a tie among samples goes to the earlier class. `seen` are the labels that the filings have. */
  classes(settings: DataSettings, seen: string[]): string[];
}

export interface Target {
  /** Undefined where nothing is asked, and the text itself is scored. */
  question?: Question;
  /** What a table's label column is taken to hold. */
  labelColumn: ReadSettings["labelColumn"];
  /** The key of `data` that sets its classes. */
  reads?: "classes" | "labels";
  needsPrices?: true;
  /** What followed the filing, or why that isn't known. An outcome with a `value` gets its class from the quantiles. */
  outcomeOf(filing: DatedFiling, prices: Prices | undefined, settings: DataSettings): PriceOutcome | string;
}

const direction: Target = {
  question: {
    brief: "judge where its stock goes next",
    asks: (classes) => `Will the stock be ${classes} {horizon} days after this filing?`,
    fact: "Direction of the stock after the filing",
    classes: () => [...DIRECTIONS],
  },
  labelColumn: "directions",
  outcomeOf: returnAfter,
};

/** The return, ranked within its period, so that the market's own move sets no label. */
const relative: Target = {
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

/** The standard deviation of daily log returns over the window, ranked within its period. */
const volatility: Target = {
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

/** "none" counts as a label: exports leave a missing value empty, and "none" is a common class. */
function standsForMissing(label: string): boolean {
  return label === "NA" || (isBlank(label) && !/^none$/i.test(label));
}

/** The labels in a column of the user's table. */
const column: Target = {
  question: {
    brief: "classify it",
    asks: (classes) => `Which label fits this filing: ${classes}?`,
    fact: "Label of the filing",
    classes: ({ labels }, seen) => labels ?? uniq(seen).sort((a, b) => a.localeCompare(b, "en", { numeric: true })),
  },
  labelColumn: "classes",
  reads: "labels",
  outcomeOf(filing, _prices, { labels, horizon }) {
    const { label: stated } = filing;
    if (stated === undefined) return "no label (data.columns.label names the column)";
    const label = labels ? labels.find((listed) => normalised(listed) === normalised(stated)) : stated;
    if (label === undefined) return `the label ${shown(stated)}, which isn't in data.labels`;
    if (!labels && standsForMissing(label))
      return `the label ${shown(label)}, which is taken for none unless data.labels lists it`;
    return { ...withoutPrices(statedLabelDate(filing, horizon)), label };
  },
};

/** Loss on the filing's text, which is known on the filing date. */
const text: Target = {
  labelColumn: "ignored",
  outcomeOf: ({ filingDate }) => withoutPrices(filingDate),
};

// `recall` reads filings as `text` does, and the task kind `documents` does the rest.
const TARGETS = { direction, relative, volatility, column, text, recall: text };

export function targetOf({ target = "direction" }: Pick<DataSettings, "target">): Target {
  return TARGETS[target];
}

export function readSettingsOf(data: DataSettings): ReadSettings {
  const { columns, dateOrder, decimal, encoding, horizon } = data;
  return { columns, dateOrder, decimal, encoding, horizon, labelColumn: targetOf(data).labelColumn };
}
