// Flattens the responses of vendors' JSON APIs into rows of a table.
import { isObject } from "../tables/json.js";
import { placeWithin, type Row } from "../tables/table.js";

type Cells = Row["cells"];

/** The key of the bars at Polygon, Financial Modeling Prep, Twelve Data, Alpaca, Schwab and Marketstack. */
const LISTS = ["results", "historical", "values", "bars", "candles", "data", "prices"];

const objectIn = (value: unknown): Cells => (isObject(value) ? value : {});
const firstIn = (value: unknown): Cells => objectIn(Array.isArray(value) ? value[0] : undefined);

/** Turns parallel arrays, one for each field, into rows. */
function fromColumns(columns: Cells, times: unknown[]): Cells[] {
  const lists = Object.entries(columns).filter((entry): entry is [string, unknown[]] => Array.isArray(entry[1]));
  return times.map((date, place) => ({
    date,
    ...Object.fromEntries(lists.map(([name, list]) => [name, list[place]])),
  }));
}

function barsOf(response: Cells): { symbol: unknown; bars: unknown[] } | undefined {
  // Yahoo's chart API.
  const chart = firstIn(objectIn(response.chart).result);
  if (isObject(chart.indicators)) {
    const { close } = firstIn(chart.indicators.quote);
    const { adjclose } = firstIn(chart.indicators.adjclose);
    const times = Array.isArray(chart.timestamp) ? chart.timestamp : [];
    return { symbol: objectIn(chart.meta).symbol, bars: fromColumns({ close, adjclose }, times) };
  }
  // Alpha Vantage.
  const days = Object.entries(response).find(([name]) => name.includes("Time Series"))?.[1];
  if (isObject(days)) {
    const bars = Object.entries(days).map(([date, bar]) => ({ date, ...objectIn(bar) }));
    return { symbol: objectIn(response["Meta Data"])["2. Symbol"], bars };
  }
  const symbol = response.ticker ?? response.symbol ?? objectIn(response.meta).symbol;
  if (Array.isArray(response.t) && Array.isArray(response.c))
    return { symbol, bars: fromColumns({ close: response.c }, response.t) };
  if (isObject(response.bars)) {
    const bars = Object.entries(response.bars).flatMap(([symbol, list]) =>
      [list].flat().map((bar) => ({ symbol, ...objectIn(bar) })),
    );
    return { symbol: undefined, bars };
  }
  const list = LISTS.map((name) => response[name]).find(Array.isArray);
  return list || response.resultsCount === 0 ? { symbol, bars: list ?? [] } : undefined;
}

/** A row that isn't a vendor's response is returned unchanged. */
export function flattenResponse(row: Row): Row[] {
  const response = barsOf(row.cells);
  if (!response) return [row];
  const symbol = typeof response.symbol === "string" && { symbol: response.symbol };
  return response.bars.map((bar, index) => ({
    place: placeWithin(row, `bar ${index + 1}`),
    cells: { ...symbol, ...objectIn(bar) },
  }));
}
