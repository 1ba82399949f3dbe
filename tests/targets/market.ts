import { join } from "node:path";
import { range } from "es-toolkit";
import { addDays } from "../../src/tasks/filings/dates.js";
import { scratch, write } from "../helpers/files.js";
import { tinyFilings } from "../helpers/tiny-recipe.js";

/** Filings without labels, as a user's documents are. */
export const bareFilings = (...given) => tinyFilings(...given).map(({ return: _, ...filing }) => filing);

/** Daily closes that zigzag by `swing` about a trend of `drift` a day. */
export function pricesFor(filings, moves) {
  const rows = filings.flatMap((filing) => {
    const { swing = 0, drift = 0 } = moves(filing);
    const closeOn = (day) => 100 * Math.exp(swing * (day % 2) + drift * day);
    return range(40).map((day) => `${addDays(filing.filingDate, day)},${filing.ticker},${closeOn(day)}`);
  });
  return write(join(scratch(), "prices.csv"), ["date,ticker,close", ...rows].join("\n"));
}

export const numberOf = ({ id }) => Number(id.split("-")[1]);
