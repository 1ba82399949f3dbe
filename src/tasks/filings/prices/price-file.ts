// Reads one file of prices into the market.
import { BadFileError, InputError } from "../../../support/errors.js";
import { type Job, throwIfStopped } from "../../../support/job.js";
import { shown } from "../../../support/words.js";
import { dayNumber } from "../dates.js";
import type { DataSettings } from "../settings.js";
import { dateParserFor, numberParserFor } from "../tables/cell-parser.js";
import { openTable } from "../tables/open-table.js";
import { catchBadFile, memoizeLayout, type OnBad, type Row, type Table } from "../tables/table.js";
import { priceHeader, REQUIRED_COLUMNS } from "./header.js";
import { detectLayout, type PriceLayout } from "./layout.js";
import { hasQuote, parseQuote } from "./quote.js";
import { SecurityResolver } from "./security-ids.js";
import type { Prices } from "./security-master.js";
import { dateInZone, parseTimestamp } from "./timestamps.js";
import { flattenResponse } from "./vendor-json.js";
import { otherMeasureInName } from "./vendor-names.js";

async function openPrices(path: string, settings: DataSettings): Promise<Table> {
  const source = await openTable(path, settings.encoding, priceHeader(settings.priceColumns));
  if (source.delimiter) return source;
  return {
    path,
    async *rows(onBad) {
      for await (const row of source.rows(onBad)) yield* flattenResponse(row);
    },
  };
}

function checked(layout: PriceLayout | undefined, path: string): PriceLayout | undefined {
  // Not a fault that data.skipBad should pass over.
  if (layout?.doubt) throw new InputError(`${path}: ${layout.doubt}.`);
  const measure = layout?.closes.some(({ ticker, column }) => ticker === column) && otherMeasureInName(path);
  if (!measure) return layout;
  const remedy = "Leave it out of data.prices or, if it does hold closes, rename it";
  throw new BadFileError(path, null, `its name says that its columns hold ${shown(measure)}, not closes. ${remedy}`);
}

/** `named` is the ticker of TICKER=PATH. `isEmpty` if the file has no prices at all. */
export async function readPriceFile(
  { path, named }: { path: string; named: string | undefined },
  settings: DataSettings,
  prices: Prices,
  onBad: OnBad,
  job: Job,
): Promise<{ isEmpty: boolean; lacksFactor: boolean }> {
  const table = await openPrices(path, settings);
  const layouts = memoizeLayout((names) => checked(detectLayout(names, settings.priceColumns), path));
  const dates = dateParserFor(table, settings, ({ cells }) => [cells[layouts(cells)?.date ?? ""]]);
  const numbers = numberParserFor(table, settings, ({ cells }) => {
    const { closes = [], beside = {} } = layouts(cells) ?? {};
    const columns = [...closes.map(({ column }) => column), beside.divisor, beside.reinvested, beside.return];
    return columns.flatMap((column) => (column ? [cells[column]] : []));
  });
  const owners = new SecurityResolver(path, named);
  const dayInZone = settings.priceTimeZone ? dateInZone(settings.priceTimeZone) : undefined;
  let [hasPrices, lacksFactor] = [false, false];

  async function readRow(row: Row, layout: PriceLayout): Promise<void> {
    const given = (layout.closes.length > 0 ? layout.closes : [undefined]).filter((own) => hasQuote(row, layout, own));
    // A day with no trade, or a note under the table.
    if (given.length === 0) return;
    hasPrices = true;
    lacksFactor ||= Boolean(layout.lacksFactor);
    const stamp = row.cells[layout.date] ?? "";
    const written = await dates.read(stamp, layout.date, row);
    const moment = parseTimestamp(stamp, written);
    const date = moment !== undefined && dayInZone ? dayInZone(moment) : written;
    for (const column of given) {
      const { id, names } = owners.of(row, layout, column?.ticker);
      const quote = await parseQuote(row, layout, column, numbers, path);
      if (!quote) continue;
      const day = dayNumber(date);
      for (const { name, isLoose } of names) prices.list(name, id, day, isLoose);
      const series = prices.security(id);
      series.hasTimes ||= moment !== undefined && !dayInZone;
      const { field, earlier } = series.add(day, quote) ?? {};
      if (!field || (field !== "close" && settings.idConflicts === "allow")) continue;
      const stated = field === "close" ? "closes at" : `has a ${layout.beside[field]} of`;
      const fault = `${id} ${stated} ${quote[field]} on ${date}, but an earlier row or file has ${earlier}`;
      throw new BadFileError(path, row.place, fault);
    }
  }

  let hasFaults = false;
  const onBadRow: OnBad = (error) => {
    if (error.place === null) throw error;
    hasFaults = true;
    onBad(error);
  };
  for await (const row of table.rows(onBadRow)) {
    throwIfStopped(job);
    const layout = layouts(row.cells);
    if (layout) await catchBadFile(onBadRow, () => readRow(row, layout));
    else
      onBadRow(
        new BadFileError(path, row.place, `it has ${shown(Object.keys(row.cells))}, but needs ${REQUIRED_COLUMNS}`),
      );
  }
  return { isEmpty: !hasPrices && !hasFaults, lacksFactor };
}
