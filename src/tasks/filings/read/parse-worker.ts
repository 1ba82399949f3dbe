// Parses one file of filings into its cache file. It also runs in worker threads, so it takes and returns plain data.
import { BadFileError, InputError } from "../../../support/errors.js";
import { readDocument } from "../documents/document.js";
import type { ParsedFiling } from "../filing.js";
import type { ReadSettings } from "../settings.js";
import { extensionOf, TABLE_EXTENSIONS } from "../tables/open-table.js";
import { type Fault, writeCacheFile } from "./cache-file.js";
import { NotFilingsError, readRows } from "./table-filings.js";

export interface ReadTask {
  path: string;
  cacheFile: string;
  settings: ReadSettings;
  skipBad: boolean;
}

/** Why a file has no cache file. `refusal` is a message that `data.skipBad` doesn't silence. */
export type Failure = (Fault & { isOtherJson: boolean }) | { refusal: string };

export async function readIntoCache(
  { path, cacheFile, settings, skipBad }: ReadTask,
  onFiling: () => void = () => {},
): Promise<Failure | undefined> {
  async function* contents(): AsyncGenerator<ParsedFiling | Fault> {
    if (!TABLE_EXTENSIONS.includes(extensionOf(path))) {
      yield await readDocument(path, settings.encoding);
      return;
    }
    const faults: Fault[] = [];
    const onBad = (error: BadFileError): void => {
      if (!skipBad || error.place === null) throw error;
      faults.push({ place: error.place, fault: error.fault });
    };
    for await (const filing of readRows(path, settings, onBad)) {
      onFiling();
      yield* [...faults.splice(0), filing];
    }
    yield* faults;
  }
  try {
    await writeCacheFile(cacheFile, contents());
    return undefined;
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    if (!(error instanceof BadFileError)) return { refusal: error.message };
    return { place: error.place, fault: error.fault, isOtherJson: error instanceof NotFilingsError };
  }
}
