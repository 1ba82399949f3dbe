// `data.index`: the user's tables of the dates, tickers and labels that the files don't state.
import { basename } from "node:path";
import { DOWNLOAD_INDEX } from "../../../store/download-folder.js";
import { BadFileError } from "../../../support/errors.js";
import { listed, shown } from "../../../support/words.js";
import { type StatedFacts, withFacts } from "../filing.js";
import type { Prices } from "../prices/security-master.js";
import type { DataSettings, ReadSettings } from "../settings.js";
import { openEdgarList } from "../tables/edgar-lists.js";
import { extensionOf, openTable } from "../tables/open-table.js";
import { catchBadFile, findColumns, memoizeLayout, type OnBad } from "../tables/table.js";
import { disagreements } from "./duplicates.js";
import { accessionIn, stemOf } from "./path-facts.js";
import { CellReader, FILING_COLUMNS, type FilingColumns } from "./row-facts.js";
import { TickersByCik, withoutPlaceholder } from "./tickers.js";

const WANTED = "a file, id or cik column, and something to say of it. Name yours in data.columns";
const PATH_PARTS = 40;
const MOST_FILERS = 500;

/** A path's parts in reverse order, normalised for Windows' separators, letter case and the extension. */
function partsOf(file: string): string[] {
  const [name = "", ...folders] = file
    .toLowerCase()
    .split(/[\\/]/)
    .filter((part) => !/^\.{0,2}$/.test(part))
    .slice(-PATH_PARTS)
    .reverse();
  return [stemOf(name), ...folders];
}

/** EDGAR lists a joint filing once for each filer. The first row with a ticker stands for it. */
function joined(earlier: StatedFacts, entry: StatedFacts): StatedFacts {
  const filers = earlier.filers ?? [{ cik: earlier.cik, company: earlier.company }];
  if (!entry.cik || filers.length >= MOST_FILERS || filers.some(({ cik }) => cik === entry.cik)) return earlier;
  const leading = !earlier.ticker && entry.ticker ? entry : earlier;
  return { ...leading, filers: [...filers, { cik: entry.cik, company: entry.company }] };
}

export class FilingIndex {
  private readonly byFile = new Map<string, StatedFacts>();
  private readonly sharedNames = new Set<string>();
  private readonly byId = new Map<string, StatedFacts>();
  private readonly companies = new TickersByCik();

  constructor(
    private readonly conflicts: DataSettings["idConflicts"],
    private readonly prices: Prices | undefined,
  ) {}

  async add(path: string, settings: ReadSettings, onBad: OnBad): Promise<void> {
    const columnsOf = (names: string[]): FilingColumns => findColumns(names, FILING_COLUMNS, settings.columns);
    const isUsable = (columns: FilingColumns): boolean =>
      Boolean(columns.file ?? columns.id ?? columns.cik) && Object.keys(columns).length > 1;
    const list = /json|parquet/.test(extensionOf(path)) ? undefined : await openEdgarList(path, settings.encoding);
    const at = ([names = []]: string[][]) => (isUsable(columnsOf(names)) ? { names, height: 1 } : undefined);
    const table = list ?? (await openTable(path, settings.encoding, { wanted: WANTED, at }));
    const columnsIn = memoizeLayout(columnsOf);
    const reader = new CellReader(table, settings, (row) => columnsIn(row.cells));
    for await (const row of table.rows(onBad)) {
      await catchBadFile(onBad, async () => {
        if (!isUsable(columnsIn(row.cells))) throw new BadFileError(path, row.place, `it needs ${WANTED}`);
        const { notes: _, ...entry } = withoutPlaceholder(await reader.stated(row), this.prices);
        const remember = (entries: Map<string, StatedFacts>, key: string): void => {
          const first = entries.get(key) ?? entry;
          const isStrict = this.conflicts === "refuse";
          // A second row for the same filer, as from a table of labels beside one of dates, fills the first's gaps.
          const isSameFiler = !first.cik || !entry.cik || first.cik === entry.cik;
          const earlier = isStrict && isSameFiler ? withFacts(first, entry) : first;
          const listedTwice = (how: string): BadFileError =>
            new BadFileError(path, row.place, `${shown(entry.file ?? entry.id)} is listed twice, ${how}`);
          if (earlier.filingDate !== (entry.filingDate ?? earlier.filingDate))
            throw listedTwice(`as filed ${earlier.filingDate} and ${entry.filingDate}`);
          // The index that `download` writes is read last, and the user's index may overrule it.
          const differing = isStrict && basename(path) !== DOWNLOAD_INDEX ? disagreements(earlier, entry) : [];
          if (differing.length > 0) throw listedTwice(`and the rows differ in their ${listed(differing)}. Remove one`);
          entries.set(key, joined(earlier, entry));
        };
        const id = entry.id ?? accessionIn(entry.file ?? "");
        if (id) remember(this.byId, id);
        const file = entry.file && partsOf(entry.file).join("/");
        // EDGAR's lists have many files named form10k.htm. Only the id can tell those filings apart.
        if (file && id && (this.byFile.get(file)?.id ?? entry.id) !== entry.id) this.sharedNames.add(file);
        else if (file) remember(this.byFile, file);
        this.companies.add(entry);
      });
    }
  }

  /** The entry whose path is the longest suffix of `file`. */
  private entryFor(file: string): StatedFacts | undefined {
    const parts = partsOf(file);
    const suffixes = parts.map((_, depth) => parts.slice(0, depth + 1).join("/"));
    const longest = suffixes.findLast((suffix) => this.byFile.has(suffix) && !this.sharedNames.has(suffix));
    return this.byFile.get(longest ?? "");
  }

  /** The filing's entry overrides what its file states. An entry for its company only fills gaps. */
  complete(stated: StatedFacts, file: string | undefined): StatedFacts {
    const entry = this.byId.get(stated.id ?? "") ?? (file ? this.entryFor(file) : undefined);
    // Among a joint filing's filers, prefers the one that the file itself names first.
    const filer = entry?.ticker ? undefined : entry?.filers?.find(({ cik }) => cik === stated.cik);
    const merged = entry ? withFacts({ ...entry, ...filer }, stated) : stated;
    const differs = stated.filingDate && stated.filingDate !== merged.filingDate;
    const notes = [...(stated.notes ?? [])];
    if (differs) notes.push("data.index gives another date than the file, and is followed");
    return this.companies.complete({ ...merged, notes });
  }
}
