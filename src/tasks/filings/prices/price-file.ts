// Reads one file of prices into the security master.
import { BadFileError, InputError } from "../../../support/errors.js";
import { type Job, throwIfStopped } from "../../../support/job.js";
import { shown } from "../../../support/words.js";
import { dayNumber } from "../dates.js";
import type { DataSettings } from "../settings.js";
import { dateParserFor, numberParserFor } from "../tables/cell-parser.js";
import { openTable } from "../tables/open-table.js";
import { catchBadFile, flatMapRows, memoizeLayout, type OnBad, type Row } from "../tables/table.js";
import { priceHeader, REQUIRED_COLUMNS } from "./header.js";
import { detectLayout, isWide, type PriceLayout } from "./layout.js";
import { hasQuote, parseQuote } from "./quote.js";
import { SecurityResolver } from "./security-ids.js";
import type { Prices } from "./security-master.js";
import { dateInZone, parseTimestamp } from "./timestamps.js";
import { flattenResponse } from "./vendor-json.js";
import { otherMeasureInName } from "./vendor-names.js";

function checked(layout: PriceLayout | undefined, path: string): PriceLayout | undefined {
  // An InputError, because data.skipBad must not skip an ambiguous layout.
  if (layout?.doubt) throw new InputError(`${path}: ${layout.doubt}.`);
  const measure = layout && isWide(layout) && otherMeasureInName(path);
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
  const source = await openTable(path, settings.encoding, priceHeader(settings.priceColumns));
  const table = source.delimiter ? source : flatMapRows(source, flattenResponse);
  const layouts = memoizeLayout((names) => checked(detectLayout(names, settings.priceColumns), path));
  const dates = dateParserFor(table, settings, ({ cells }) => [cells[layouts(cells)?.date ?? ""]]);
  const numbers = numberParserFor(table, settings, ({ cells }) => {
    const { closes = [], extras = {} } = layouts(cells) ?? {};
    const columns = [...closes.map(({ column }) => column), extras.divisor, extras.reinvested, extras.return];
    return columns.flatMap((column) => (column ? [cells[column]] : []));
  });
  const securities = new SecurityResolver(path, named);
  const dayInZone = settings.priceTimeZone ? dateInZone(settings.priceTimeZone) : undefined;
  let hasPrices = false;
  let lacksFactor = false;

  async function readRow(row: Row, layout: PriceLayout): Promise<void> {
    const columns = layout.closes.length > 0 ? layout.closes : [undefined];
    const quoted = columns.filter((column) => hasQuote(row, layout, column));
    // A day with no trade, or a note under the table.
    if (quoted.length === 0) return;
    hasPrices = true;
    lacksFactor ||= Boolean(layout.lacksFactor);
    const stamp = row.cells[layout.date] ?? "";
    const statedDate = await dates.read(stamp, layout.date, row);
    const moment = parseTimestamp(stamp, statedDate);
    const date = moment !== undefined && dayInZone ? dayInZone(moment) : statedDate;
    for (const column of quoted) {
      const { id, names } = securities.resolve(row, layout, column?.ticker);
      const quote = await parseQuote(row, layout, column, numbers, path);
      if (!quote) continue;
      const day = dayNumber(date);
      for (const { name, isLoose } of names) prices.list(name, id, day, isLoose);
      const series = prices.security(id);
      series.hasTimes ||= moment !== undefined && !dayInZone;
      const { field, earlier } = series.add(day, quote) ?? {};
      if (!field || (field !== "close" && settings.idConflicts === "allow")) continue;
      const stated = field === "close" ? "closes at" : `has a ${layout.extras[field]} of`;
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
    const fault = () => `it has ${shown(Object.keys(row.cells))}, but needs ${REQUIRED_COLUMNS}`;
    if (layout) await catchBadFile(onBadRow, () => readRow(row, layout));
    else onBadRow(new BadFileError(path, row.place, fault()));
  }
  return { isEmpty: !hasPrices && !hasFaults, lacksFactor };
}
