// Identifies the security of a price row. A ticker changes, and passes to other companies; a PERMNO or a GVKEY doesn't.
import { memoize } from "es-toolkit";
import { BadFileError, InputError } from "../../../support/errors.js";
import { shown } from "../../../support/words.js";
import { parseCik, tickerKey } from "../filing.js";
import { isBlank, isBlankTicker, type Row } from "../tables/table.js";
import type { PriceLayout } from "./layout.js";
import { tickerInName } from "./vendor-names.js";

/** RIC suffixes for US exchanges that could also be a share class, and so aren't dropped by `tickerKey`. */
const EXCHANGE = /\.(?:K|P|A|Z|PK)$/;

export interface Security {
  id: string;
  names: { name: string; isLoose: boolean }[];
}

/** One is made for each file. */
export class SecurityResolver {
  private readonly keyOf = memoize(tickerKey);
  private readonly inName = memoize((hasIdentifiers: boolean) => tickerInName(this.path, hasIdentifiers));
  private firstId: string | undefined;

  constructor(
    private readonly path: string,
    private readonly named: string | undefined,
  ) {}

  /** A file that is given one ticker must hold only one security. */
  private checkSingleSecurity(id: string): void {
    this.firstId ??= id;
    if (id === this.firstId) return;
    const remedy = this.named
      ? `so leave out "${this.named}="`
      : "and no column of tickers. Export TICKER too, or set data.priceColumns.ticker to the identifier that the filings give as their ticker";
    const kind = this.named ? "tickers" : "securities";
    throw new InputError(`${this.path} has several ${kind} (${this.firstId}, ${id}), ${remedy}.`);
  }

  resolve({ cells, place }: Row, { ticker: column, extras }: PriceLayout, columnTicker: string | undefined): Security {
    const text = (name: string | undefined): string | undefined => {
      const cell = name === undefined ? undefined : cells[name];
      if ((name === column || name === extras.symbol ? isBlankTicker : isBlank)(cell)) return undefined;
      if (typeof cell === "object")
        throw new BadFileError(this.path, place, `${name} is ${shown(cell)}, but must be text`);
      const trimmed = String(cell).trim();
      // A data frame writes whole numbers as 1.0 once their column has a gap.
      return trimmed.replace(/^(\d+)\.0$/, "$1");
    };
    const permno = text(extras.permno);
    const gvkey = text(extras.gvkey);
    const stated = columnTicker ?? text(column);
    const permanentId = permno
      ? `PERMNO ${permno}`
      : gvkey && `GVKEY ${Number(gvkey)} ${text(extras.issue) ?? stated ?? ""}`.trim();
    const ticker = this.named ?? stated ?? (column ? undefined : this.inName(Boolean(permanentId)));
    const cik = permanentId && parseCik(text(extras.cik) ?? "");
    if (!ticker && !column && !cik) {
      const remedy = permanentId ? "Export the ticker too, or write" : "Write";
      const fault = `neither its columns nor its name give a ticker. ${remedy} it as TICKER=${this.path}`;
      throw new BadFileError(this.path, null, fault);
    }
    if (!stated && column && !permanentId) throw new BadFileError(this.path, place, `${column} is empty`);
    if (this.named || (ticker && !stated)) this.checkSingleSecurity(permanentId || (stated ?? ""));
    const key = ticker && this.keyOf(ticker);
    const shareClass = text(extras.shareClass);
    const symbol = text(extras.symbol);
    // Compustat ends the ticker of a Canadian listing with a stop.
    const names: Security["names"] = key ? [{ name: key, isLoose: Boolean(shareClass) || ticker.endsWith(".") }] : [];
    if (key && shareClass) names.push({ name: `${key}-${shareClass.toUpperCase()}`, isLoose: false });
    if (symbol && !this.named) names.push({ name: this.keyOf(symbol), isLoose: false });
    if (stated && EXCHANGE.test(stated) && /^(ric|instrument)$/i.test(column ?? ""))
      names.push({ name: this.keyOf(stated.replace(EXCHANGE, "")), isLoose: true });
    if (cik) names.push({ name: `CIK ${cik}`, isLoose: text(extras.issue)?.replace(/^0/, "") !== "1" });
    return { id: permanentId || String(key), names };
  }
}
