import { uniq } from "es-toolkit";
import { shown } from "../../../support/words.js";
import { normalised } from "../../scoring/matching.js";
import { ownLabelDate, withoutPrices } from "../outcome.js";
import { isBlank } from "../tables/table.js";
import type { Target } from "./target.js";

/** "none" is left out: exports leave a missing value empty, and it is a common class. */
function standsForMissing(label: string): boolean {
  return label === "NA" || (isBlank(label) && !/^none$/i.test(label));
}

/** The user's own labels. */
export const column: Target = {
  question: {
    brief: "classify it",
    asks: (classes) => `Which label fits this filing: ${classes}?`,
    fact: "Label of the filing",
    classes: ({ labels }, found) => labels ?? uniq(found).sort((a, b) => a.localeCompare(b, "en", { numeric: true })),
  },
  labelColumn: "classes",
  reads: "labels",
  outcomeOf(filing, _prices, { labels, horizon }) {
    const { label: written } = filing;
    if (written === undefined) return "no label (data.columns.label names the column)";
    const label = labels ? labels.find((own) => normalised(own) === normalised(written)) : written;
    if (label === undefined) return `the label ${shown(written)}, which isn't in data.labels`;
    if (!labels && standsForMissing(label))
      return `the label ${shown(label)}, which is taken for none unless data.labels lists it`;
    return { ...withoutPrices(ownLabelDate(filing, horizon)), label };
  },
};
