// Whose close a row has. A ticker changes, and passes to other companies; a PERMNO or a GVKEY doesn't.
import { memoize } from "es-toolkit";
import { BadFileError, InputError } from "../../../support/errors.js";
import { shown } from "../../../support/words.js";
import { parseCik, tickerKey } from "../filing.js";
import { isBlank, isBlankTicker, type Row } from "../tables/table.js";
import type { PriceLayout } from "./layout.js";
import { tickerInName } from "./vendor-names.js";

/** Refinitiv's codes for US exchanges that could as well be a class of stock, and so aren't dropped from every ticker. */
const EXCHANGE = /\.(?:K|P|A|Z|PK)$/;

export interface Security {
  id: string;
  names: { name: string; isLoose: boolean }[];
}

/** For one file. */
export class SecurityResolver {
  private readonly keyOf = memoize(tickerKey);
  private readonly inName = memoize((hasIdentifiers: boolean) => tickerInName(this.path, hasIdentifiers));
  private first: string | undefined;

  constructor(
    private readonly path: string,
    private readonly named: string | undefined,
  ) {}

  /** Where one ticker is given to the whole file. */
  private checkAlone(own: string): void {
    this.first ??= own;
    if (own === this.first) return;
    const remedy = this.named
      ? `so leave out "${this.named}="`
      : "and no column of tickers. Export TICKER too, or set data.priceColumns.ticker to the identifier that the filings give as their ticker";
    throw new InputError(
      `${this.path} has several ${this.named ? "tickers" : "securities"} (${this.first}, ${own}), ${remedy}.`,
    );
  }

  of({ cells, place }: Row, { ticker: column, beside }: PriceLayout, ofColumn: string | undefined): Security {
    const text = (name: string | undefined): string | undefined => {
      const cell = name === undefined ? undefined : cells[name];
      if ((name === column || name === beside.symbol ? isBlankTicker : isBlank)(cell)) return undefined;
      if (typeof cell === "object")
        throw new BadFileError(this.path, place, `${name} is ${shown(cell)}, but must be text`);
      // A data frame writes whole numbers as 1.0 once their column has a gap.
      return String(cell)
        .trim()
        .replace(/^(\d+)\.0$/, "$1");
    };
    const [permno, gvkey, stated] = [text(beside.permno), text(beside.gvkey), ofColumn ?? text(column)];
    const lasting = permno
      ? `PERMNO ${permno}`
      : gvkey && `GVKEY ${Number(gvkey)} ${text(beside.issue) ?? stated ?? ""}`.trim();
    const ticker = this.named ?? stated ?? (column ? undefined : this.inName(Boolean(lasting)));
    const cik = lasting && parseCik(text(beside.cik) ?? "");
    if (!ticker && !column && !cik) {
      const remedy = lasting ? "Export the ticker too, or write" : "Write";
      throw new BadFileError(
        this.path,
        null,
        `neither its columns nor its name give a ticker. ${remedy} it as TICKER=${this.path}`,
      );
    }
    if (!stated && column && !lasting) throw new BadFileError(this.path, place, `${column} is empty`);
    if (this.named || (ticker && !stated)) this.checkAlone(lasting || (stated ?? ""));
    const key = ticker && this.keyOf(ticker);
    const [shareClass, symbol] = [text(beside.shareClass), text(beside.symbol)];
    // Compustat ends the ticker of a Canadian listing with a stop.
    const names: Security["names"] = key ? [{ name: key, isLoose: Boolean(shareClass) || ticker.endsWith(".") }] : [];
    if (key && shareClass) names.push({ name: `${key}-${shareClass.toUpperCase()}`, isLoose: false });
    if (symbol && !this.named) names.push({ name: this.keyOf(symbol), isLoose: false });
    if (stated && EXCHANGE.test(stated) && /^(ric|instrument)$/i.test(column ?? ""))
      names.push({ name: this.keyOf(stated.replace(EXCHANGE, "")), isLoose: true });
    if (cik) names.push({ name: `CIK ${cik}`, isLoose: text(beside.issue)?.replace(/^0/, "") !== "1" });
    return { id: lasting || String(key), names };
  }
}
