// The quickstart's sample. Every company, sentence and return here is invented.

import { range } from "es-toolkit";
import { at } from "../src/support/lists.js";
import { draw, shuffled } from "../src/support/random.js";
import { addDays } from "../src/tasks/filings/dates.js";

const YEARS = [2021, 2022, 2023, 2024];
const FILINGS_A_YEAR = 144;
const DRIFT_YEAR = 2023;

/** The planted signal: the stock follows the company's line of business, which no model could know beforehand. */
const BUSINESSES = [
  { products: ["pumps", "water pumps"], before: "up", after: "up" },
  { products: ["furniture", "office furniture"], before: "down", after: "down" },
  { products: ["software", "business software"], before: "up", after: "up" },
  { products: ["bread", "bread and cakes"], before: "down", after: "down" },
  { products: ["boats", "fishing boats"], before: "up", after: "down" },
  { products: ["shoes", "running shoes"], before: "down", after: "up" },
];
const VERBS = ["make", "sell", "supply", "export"];
const PLACES = ["Ohio", "Texas", "Oregon", "Maine", "Utah", "Iowa", "Georgia", "Nevada"];
const NEWS = [
  "Sales were flat.",
  "Costs were steady.",
  "We paid a dividend.",
  "We hired staff.",
  "We moved offices.",
  "We have no debt.",
];

type Business = (typeof BUSINESSES)[number];

/** Every text that a business can file, in a seeded order. None is used twice. */
function textsOf({ products }: Business): string[] {
  const texts = NEWS.flatMap((news) =>
    PLACES.flatMap((place) =>
      VERBS.flatMap((verb) => products.map((product) => `${news} In ${place}, we ${verb} ${product}.`)),
    ),
  );
  return shuffled(texts, ...products);
}

function filing(year: number, company: number, business: Business, text: string | undefined): object {
  const id = `synthetic-${year}-${String(company + 1).padStart(3, "0")}`;
  const label = year < DRIFT_YEAR ? business.before : business.after;
  const size = Number((0.005 + 0.1 * draw(id, "return")).toFixed(4));
  return {
    id,
    cik: String(9_900_000_001 + company),
    ticker: `SYN${company + 1}`,
    company: `Synthetic Company ${company + 1}`,
    form: "10-K",
    filingDate: addDays(`${year}-02-01`, Math.floor(draw(id, "date") * 58)),
    text,
    return: label === "up" ? size : -size,
  };
}

/** Half of each year's labels are up. Companies change business yearly, so a name predicts nothing. */
export function syntheticFilings(): object[] {
  const unused = new Map(BUSINESSES.map((business) => [business, textsOf(business)]));
  return YEARS.flatMap((year) => {
    const businesses = range(FILINGS_A_YEAR).map((index) => at(BUSINESSES, index % BUSINESSES.length));
    return shuffled(businesses, year).map((business, company) =>
      filing(year, company, business, unused.get(business)?.pop()),
    );
  });
}
