// What a download for a delisted or mistyped ticker leaves behind.
import { stat } from "node:fs/promises";
import { readText } from "../../../support/files/text-files.js";

const NOTICE_BYTES = 4000;
const NOTICE =
  /no data|not found|delisted|error|invalid|unknown symbol|rate limit|call frequency|hits limit|"(?:Note|Information)"/i;
/** A date at the start of a line, or as a cell. */
const ROW = /(?:^|[,;\t|"])\s?(?:\d{1,4}[-/.]\w{1,3}[-/.]\d{2,4}|\d{8,19})(?![\w-]*[a-su-z])/im;

/** A file with no number in it, or a vendor's short notice. */
export async function isEmptyDownload(path: string, encoding: string): Promise<boolean> {
  if ((await stat(path)).size > NOTICE_BYTES) return false;
  // If it can't be read as text, the reader of tables says why.
  const text = await readText(path, encoding).catch(() => undefined);
  if (text === undefined || text.length > NOTICE_BYTES) return false;
  return !/\d/.test(text) || (NOTICE.test(text) && !ROW.test(text));
}
