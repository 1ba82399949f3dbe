// The folder that `download` fills. Its filings are recipes' data, so no ledger lists them, and only a cut one is replaced.

import { existsSync } from "node:fs";
import { readFile, stat, writeFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { gzipSync } from "node:zlib";
import { stringify } from "csv-stringify/sync";
import { InputError, ifMissing } from "../support/errors.js";
import { filesUnder, writeDurably } from "../support/files/durable.js";
import { withScratchFolder } from "../support/files/scratch.js";

/** Among a recipe's filings, a file of this name is read as an index. */
export const DOWNLOAD_INDEX = "edgar-index.csv";

const COLUMNS = ["id", "cik", "ticker", "company", "form", "filingDate", "acceptedInNewYork"] as const;
const ACCESSION = /\d{10}-\d\d-\d{6}/g;
const DOWNLOADED_NAME = /^\d{4}-\d\d-\d\d_[\w-]+_[\d-]{20}\.txt\.gz$/;

type IndexRow = Record<(typeof COLUMNS)[number], string | null>;

export class DownloadFolder {
  private readonly indexed: Set<string>;
  private unsaved: IndexRow[] = [];

  private constructor(
    readonly root: string,
    /** The index's bytes as they were read, so that the user's changes to it are preserved. */
    private index: Buffer,
    private readonly files: Map<string, string>,
  ) {
    this.indexed = new Set(index.toString().match(ACCESSION));
  }

  static async open(root: string): Promise<DownloadFolder> {
    if ((await stat(root).catch(ifMissing))?.isFile())
      throw new InputError(`${root} is a file. Choose a folder with --out.`);
    const path = join(root, DOWNLOAD_INDEX);
    const index = (await readFile(path).catch(ifMissing)) ?? Buffer.from(`${COLUMNS.join()}\n`);
    if (index.toString().split("\n", 1)[0]?.replaceAll('"', "").trim() !== COLUMNS.join()) {
      throw new InputError(
        `${path} doesn't begin with the columns that download writes. Move it away, and a new one is made from the filings.`,
      );
    }
    // By accession number, since a company's ticker may have changed, or the user may have moved a file.
    const files = (existsSync(root) ? await filesUnder(root) : []).flatMap((file): [string, string][] => {
      const [, id] = file.match(/(\d{10}-\d\d-\d{6})\.txt(\.gz)?$/) ?? [];
      return id ? [[id, join(root, file)]] : [];
    });
    return new DownloadFolder(root, index, new Map(files));
  }

  fileOf(id: string): string | undefined {
    return this.files.get(id);
  }

  /** Whether the filing's file is named as `add` names them. */
  isDownloaded(id: string): boolean {
    return DOWNLOADED_NAME.test(basename(this.files.get(id) ?? ""));
  }

  isIndexed(id: string): boolean {
    return this.indexed.has(id);
  }

  /** Writes a filing, over its cut copy if there is one. */
  async add({ id, cik, ticker, form, filingDate }: Omit<IndexRow, "acceptedInNewYork">, text: Buffer): Promise<void> {
    const safe = (part: string | null): string => String(part).replace(/[^\w-]+/g, "-");
    const name = `${[filingDate, form, id].map(safe).join("_")}.txt.gz`;
    const path = this.files.get(String(id)) ?? join(this.root, safe(ticker || `CIK${cik}`), name);
    await writeDurably(path, gzipSync(text));
    this.files.set(String(id), path);
  }

  enter(row: IndexRow): void {
    this.unsaved.push(row);
    this.indexed.add(String(row.id));
  }

  async saveIndex(): Promise<void> {
    if (this.unsaved.length === 0) return;
    const [lineEnd = "\n"] = this.index.toString().match(/\r?\n/) ?? [];
    const lines = stringify(this.unsaved, { columns: [...COLUMNS], escape_formulas: true, record_delimiter: lineEnd });
    this.index = Buffer.concat([this.index, Buffer.from((this.index.at(-1) === 10 ? "" : lineEnd) + lines)]);
    await writeDurably(join(this.root, DOWNLOAD_INDEX), this.index);
    this.unsaved = [];
  }
}

/** Calls `read` with an HTTP body saved as a temporary file, since a whole submission may not fit in memory. */
export function withReplyOnDisk<Result>(
  body: AsyncIterable<Uint8Array>,
  read: (path: string) => Promise<Result>,
): Promise<Result> {
  return withScratchFolder(async (scratch) => {
    await writeFile(join(scratch, "submission.txt"), body);
    return read(join(scratch, "submission.txt"));
  });
}
