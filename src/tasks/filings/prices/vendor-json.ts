// The replies of vendors' JSON interfaces, as rows of a table.
import { isObject } from "../tables/json.js";
import type { Row } from "../tables/table.js";

type Cells = Row["cells"];

/** Polygon, Financial Modeling Prep, Twelve Data, Alpaca, Schwab and Marketstack. */
const LISTS = ["results", "historical", "values", "bars", "candles", "data", "prices"];

const objectIn = (value: unknown): Cells => (isObject(value) ? value : {});
const firstIn = (value: unknown): Cells => objectIn(Array.isArray(value) ? value[0] : undefined);

/** Lists of equal length, one for each field. */
function fromColumns(columns: Cells, times: unknown[]): Cells[] {
  const lists = Object.entries(columns).filter((entry): entry is [string, unknown[]] => Array.isArray(entry[1]));
  return times.map((date, place) => ({
    date,
    ...Object.fromEntries(lists.map(([name, list]) => [name, list[place]])),
  }));
}

function barsOf(reply: Cells): { symbol: unknown; bars: unknown[] } | undefined {
  const chart = firstIn(objectIn(reply.chart).result);
  if (isObject(chart.indicators)) {
    const { close } = firstIn(chart.indicators.quote);
    const { adjclose } = firstIn(chart.indicators.adjclose);
    const times = Array.isArray(chart.timestamp) ? chart.timestamp : [];
    return { symbol: objectIn(chart.meta).symbol, bars: fromColumns({ close, adjclose }, times) };
  }
  const days = Object.entries(reply).find(([name]) => name.includes("Time Series"))?.[1];
  if (isObject(days)) {
    const bars = Object.entries(days).map(([date, bar]) => ({ date, ...objectIn(bar) }));
    return { symbol: objectIn(reply["Meta Data"])["2. Symbol"], bars };
  }
  const symbol = reply.ticker ?? reply.symbol ?? objectIn(reply.meta).symbol;
  if (Array.isArray(reply.t) && Array.isArray(reply.c))
    return { symbol, bars: fromColumns({ close: reply.c }, reply.t) };
  if (isObject(reply.bars)) {
    const bars = Object.entries(reply.bars).flatMap(([symbol, own]) =>
      [own].flat().map((bar) => ({ symbol, ...objectIn(bar) })),
    );
    return { symbol: undefined, bars };
  }
  const list = LISTS.map((name) => reply[name]).find(Array.isArray);
  return list || reply.resultsCount === 0 ? { symbol, bars: list ?? [] } : undefined;
}

/** A row that is no such reply stays as it is. */
export function* flattenResponse(row: Row): Generator<Row> {
  const reply = barsOf(row.cells);
  if (!reply) yield row;
  for (const [index, bar] of reply?.bars.entries() ?? []) {
    const place = [row.place, `bar ${index + 1}`].filter(Boolean).join(", ");
    yield { place, cells: { ...(typeof reply?.symbol === "string" && { symbol: reply.symbol }), ...objectIn(bar) } };
  }
}
