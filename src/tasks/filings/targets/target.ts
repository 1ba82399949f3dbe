// A question that filings can be asked. Each is one file here, and a line in targets.ts.

import type { DatedFiling } from "../filing.js";
import type { PriceOutcome } from "../outcome.js";
import type { Prices } from "../prices/market.js";
import type { DataSettings, ReadSettings } from "../settings.js";

export interface Question {
  /** Completes "You read a company's annual report and …". */
  brief: string;
  /** Follows the filing. `classes` are spelt as "low or high". */
  asks(classes: string): string;
  /** Introduces the label in a corpus that has labels. */
  fact: string;
  /** In order. A tie among samples goes to the earlier. `found` are the labels that the filings have. */
  classes(settings: DataSettings, found: string[]): string[];
}

export interface Target {
  /** Undefined where nothing is asked, and the text itself is scored. */
  question?: Question;
  /** What a table's label column is taken to hold. */
  labelColumn: ReadSettings["labelColumn"];
  /** Which of the settings for classes it reads. */
  reads?: "classes" | "labels";
  needsPrices?: true;
  /** What followed the filing, or why that isn't known. An outcome with a `value` gets its class from the quantiles. */
  outcomeOf(filing: DatedFiling, prices: Prices | undefined, settings: DataSettings): PriceOutcome | string;
}
