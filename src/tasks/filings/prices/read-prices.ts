// Reads all of `data.prices`, and warns of what looks wrong in them.

import { stat } from "node:fs/promises";
import { BadFileError } from "../../../support/errors.js";
import { readText } from "../../../support/files/text-files.js";
import type { Job } from "../../../support/job.js";
import { counted } from "../../../support/words.js";
import { expandSources, type OnUnread, type Source } from "../../sources.js";
import type { DataSettings } from "../settings.js";
import { extensionOf, TABLE_EXTENSIONS } from "../tables/open-table.js";
import { catchBadFile, type OnBad } from "../tables/table.js";
import { readPriceFile } from "./price-file.js";
import { Prices } from "./security-master.js";
import { splitTicker } from "./vendor-names.js";

const NOTICE_BYTES = 4000;
const VENDOR_NOTICE =
  /no data|not found|delisted|error|invalid|unknown symbol|rate limit|call frequency|hits limit|"(?:Note|Information)"/i;
/** A date at the start of a line, or as a cell. */
const DATED_ROW = /(?:^|[,;\t|"])\s?(?:\d{1,4}[-/.]\w{1,3}[-/.]\d{2,4}|\d{8,19})(?![\w-]*[a-su-z])/im;

/** Whether a file has no digit or is a vendor's short notice, as a download for a delisted or mistyped ticker leaves. */
async function isEmptyDownload(path: string, encoding: string): Promise<boolean> {
  if ((await stat(path)).size > NOTICE_BYTES) return false;
  // If the file isn't text, `openTable` reports why.
  const text = await readText(path, encoding).catch(() => undefined);
  if (text === undefined || text.length > NOTICE_BYTES) return false;
  return !/\d/.test(text) || (VENDOR_NOTICE.test(text) && !DATED_ROW.test(text));
}

const MOST_SHOWN = 5;
const SET_ZONE =
  "Set data.priceTimeZone to the zone in which their times fall on the trading day, such as Europe/Berlin";

function firstFew(names: string[]): string {
  return names.slice(0, MOST_SHOWN).join("; ") + (names.length > MOST_SHOWN ? "; and more" : "");
}

function warningsAbout({ securities }: Prices, empty: string[], raw: string[]): string[] {
  const off = (days: number, hasTimes: boolean): string[] =>
    [...securities].flatMap(([id, series]) => (series.daysOff === days && series.hasTimes === hasTimes ? id : []));
  const early = off(-1, true);
  const late = off(1, true);
  const undated = [...off(-1, false), ...off(1, false)];
  return [
    empty[0] &&
      `${counted(empty.length, "file")} with no prices, as an empty download has, passed over: ${firstFew(empty)}.`,
    raw[0] &&
      `The closes in ${firstFew(raw)} are as traded, so a small split goes unseen, and a large one costs its window. Export CRSP's CFACPR or RET, or Compustat's AJEXDI, with them.`,
    early[0] &&
      `The closes of ${firstFew(early)} are stamped from Sunday to Thursday, as another time zone would show them, so each is taken as the next day's. ${SET_ZONE}.`,
    late[0] &&
      `The closes of ${firstFew(late)} are stamped from Tuesday to Saturday, as another time zone would show them, so each is taken as the day before's. ${SET_ZONE}.`,
    undated[0] &&
      `The closes of ${firstFew(undated)} fall on weekends and never on Mondays or never on Fridays, so their dates may be a day off. Check data.priceTimeZone, or export them in the market's time zone.`,
  ].flatMap((warning) => warning || []);
}

export async function readPrices(
  settings: DataSettings,
  onBad: OnBad,
  job: Job,
  onUnread: OnUnread,
): Promise<{ prices: Prices; files: Source[]; warnings: string[] }> {
  const prices = new Prices();
  const files: Source[] = [];
  const empty: string[] = [];
  const raw: string[] = [];
  for (const { ticker: named, path: source } of [settings.prices ?? []].flat().map(splitTicker)) {
    for (const file of await expandSources(source, [...TABLE_EXTENSIONS, "txt"], job, onUnread)) {
      const { path } = file;
      files.push(file);
      await catchBadFile(onBad, async () => {
        const isNotice = extensionOf(path) !== "parquet" && (await isEmptyDownload(path, settings.encoding));
        const result = isNotice ? undefined : await readPriceFile({ path, named }, settings, prices, onBad, job);
        if (!result || result.isEmpty) empty.push(path);
        else if (result.lacksFactor) raw.push(path);
      });
    }
  }
  if (prices.securities.size === 0)
    for (const path of empty.splice(0)) onBad(new BadFileError(path, null, "it holds no prices"));
  for (const series of prices.securities.values()) series.finish();
  return { prices, files, warnings: warningsAbout(prices, empty, raw) };
}
