import { basename } from "node:path";
import { BadFileError, InputError } from "../../../support/errors.js";
import { type Job, throwIfStopped } from "../../../support/job.js";
import { counted, shown } from "../../../support/words.js";
import { expandSources, type Source } from "../../sources.js";
import { tickerKey } from "../filing.js";
import type { DataSettings } from "../settings.js";
import { perLayout } from "../tables/columns.js";
import { datesIn, numbersIn } from "../tables/convention.js";
import { openTable, TABLE_EXTENSIONS } from "../tables/open.js";
import { isBlank, type OnBad, type Row, unlessBad } from "../tables/table.js";
import { layoutOf, type PriceLayout, priceHeader, WANTED } from "./layout.js";
import { type Prices, Series } from "./series.js";

const JUMPS_SHOWN = 5;
const NOT_TICKERS =
  /^(historical(data|prices|quotes)?|history|data|prices?|quotes|daily|stocks?|closes?|adj|adjusted|export|table|yahoo|stooq|tiingo|\d+)$/i;

/** `TICKER=PATH` or `PATH`. */
export function splitTicker(written: string): { ticker: string | undefined; path: string } {
  const [, ticker, path = written] = written.match(/^(\^?\w[\w.-]{0,11})=(.+)$/) ?? [];
  return { ticker, path };
}

/** As in AAPL.csv, "AAPL (1).csv", aapl_us_d.csv, aapl.us.txt and HistoricalData_aapl.csv. */
function tickerInName(path: string): string | undefined {
  const stem = basename(path).replace(/([._]us(_d)?)?(\.(csv|tsv|txt|jsonl?|ndjson|parquet))?(\.gz)?$/i, "");
  const words = stem.split(/[\s_(),]+|-(?![a-c]\b)/i).filter((word) => word && !NOT_TICKERS.test(word));
  return words.length === 1 ? words[0]?.match(/^\^?[a-z]{1,5}([.-][a-z]{1,2})?$/i)?.[0] : undefined;
}

async function readFile(
  path: string,
  settings: DataSettings,
  named: string | undefined,
  prices: Prices,
  onBad: OnBad,
  job: Job,
): Promise<void> {
  const table = await openTable(path, settings.encoding, priceHeader(settings.priceColumns));
  const layouts = perLayout((names) => layoutOf(names, settings.priceColumns));
  const dates = datesIn(table, settings, ({ cells }) => [cells[layouts(cells)?.date ?? ""]]);
  const numbers = numbersIn(
    table,
    settings,
    ({ cells }) => layouts(cells)?.closes.map(({ column }) => cells[column]) ?? [],
  );
  const fallback = named ?? tickerInName(path);
  const own = new Set<string>();

  async function readRow(row: Row, layout: PriceLayout): Promise<void> {
    const { cells, place } = row;
    const given = layout.closes.filter(({ column }) => !isBlank(cells[column]) && cells[column] !== "NA");
    // A day with no trade, or a note under the table.
    if (given.length === 0) return;
    const date = await dates.read(cells[layout.date] ?? "", layout.date, row);
    for (const { column, adjusted, ticker: ofColumn } of given) {
      const stated = ofColumn ?? (layout.ticker ? cells[layout.ticker] : fallback);
      if (isBlank(stated) && !layout.ticker) {
        throw new BadFileError(
          path,
          null,
          `neither its columns nor its name give a ticker. Write it as TICKER=${path}`,
        );
      }
      if (isBlank(stated)) throw new BadFileError(path, place, `${layout.ticker} is empty`);
      if (own.add(String(stated)).size > 1 && named) {
        throw new InputError(`${path} has several tickers (${[...own].join(", ")}), so leave out "${named}=".`);
      }
      const close = await numbers.read(cells[column], column, row);
      if (!(close > 0))
        throw new BadFileError(path, place, `${column} is ${shown(cells[column])}, but a price must be above zero`);
      const key = tickerKey(named ?? String(stated));
      const series = prices.get(key) ?? new Series();
      prices.set(key, series);
      series.adjusted &&= adjusted;
      const earlier = series.add(date, close);
      if (earlier === undefined) continue;
      throw new BadFileError(
        path,
        place,
        `${key} closes at ${close} on ${date}, but an earlier row or file has ${earlier}`,
      );
    }
  }

  const onBadRow: OnBad = (error) => {
    if (error.place === null) throw error;
    onBad(error);
  };
  for await (const row of table.rows(onBadRow)) {
    throwIfStopped(job);
    const layout = layouts(row.cells);
    if (layout) await unlessBad(onBadRow, () => readRow(row, layout));
    else onBadRow(new BadFileError(path, row.place, `it has ${shown(Object.keys(row.cells))}, but needs ${WANTED}`));
  }
  if (own.size === 0) throw new BadFileError(path, null, "it holds no prices");
}

function splitWarnings(prices: Prices): string[] {
  const jumps = [...prices].flatMap(([ticker, series]) =>
    series
      .splitLikeJumps()
      .map(([before, after]) => `${ticker} from ${before.close} to ${after.close} on ${after.date}`),
  );
  if (jumps.length === 0) return [];
  const listed = jumps.slice(0, JUMPS_SHOWN).join("; ") + (jumps.length > JUMPS_SHOWN ? "; and more" : "");
  return [
    `Closes that aren't marked as adjusted jump like a split, ${counted(jumps.length, "time")}: ${listed}. Returns across a split are wrong, so use adjusted closes.`,
  ];
}

export async function readPrices(
  settings: DataSettings,
  onBad: OnBad,
  job: Job,
): Promise<{ prices: Prices; files: Source[]; warnings: string[] }> {
  const prices: Prices = new Map();
  const files: Source[] = [];
  for (const { ticker, path } of [settings.prices ?? []].flat().map(splitTicker)) {
    for (const file of await expandSources(path, [...TABLE_EXTENSIONS, "txt"], job)) {
      files.push(file);
      await unlessBad(onBad, () => readFile(file.path, settings, ticker, prices, onBad, job));
    }
  }
  for (const series of prices.values()) series.sort();
  return { prices, files, warnings: splitWarnings(prices) };
}
