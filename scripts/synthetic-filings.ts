// The quickstart's sample. Every company, sentence and return here is invented.
import { addDays } from "../src/filings/dates.js";
import { at, range } from "../src/support/lists.js";
import { draw, shuffled } from "../src/support/random.js";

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
const VERBS = ["We make", "We sell", "We supply", "We export"];
const PLACES = ["in Ohio", "in Texas", "in Oregon", "in Maine", "in Utah", "in Iowa", "in Georgia", "in Nevada"];
const NEWS = [
  "Sales were flat.",
  "Costs were steady.",
  "We paid a dividend.",
  "We hired staff.",
  "We moved offices.",
  "We have no debt.",
];
const ENDINGS = [
  "Our auditors found no fault.",
  "No lawsuit is pending.",
  "Our leases run for ten years.",
  "Our board met six times.",
];

function filing(year: number, company: number, business: (typeof BUSINESSES)[number]): object {
  const id = `synthetic-${year}-${String(company + 1).padStart(3, "0")}`;
  const pick = (what: string, choices: string[]): string => at(choices, Math.floor(draw(id, what) * choices.length));
  const label = year < DRIFT_YEAR ? business.before : business.after;
  const size = Number((0.005 + 0.1 * draw(id, "return")).toFixed(4));
  return {
    id,
    cik: String(9_900_000_001 + company),
    ticker: `SYN${company + 1}`,
    company: `Synthetic Company ${company + 1}`,
    form: "10-K",
    filingDate: addDays(`${year}-02-01`, Math.floor(draw(id, "date") * 58)),
    text: `${pick("verb", VERBS)} ${pick("product", business.products)} ${pick("place", PLACES)}. ${pick("news", NEWS)} ${pick("ending", ENDINGS)}`,
    return: label === "up" ? size : -size,
  };
}

/** Half of each year's labels are up. Companies change business yearly, so a name predicts nothing. */
export function syntheticFilings(): object[] {
  return YEARS.flatMap((year) => {
    const businesses = range(FILINGS_A_YEAR).map((index) => at(BUSINESSES, index % BUSINESSES.length));
    return shuffled(businesses, year).map((business, company) => filing(year, company, business));
  });
}
