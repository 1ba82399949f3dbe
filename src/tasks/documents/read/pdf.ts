// Takes the lines of text and the metadata out of a PDF.

import { getDocumentProxy, getMeta, getResolvedPDFJS } from "unpdf";
import { BadFileError, messageOf } from "../../../support/errors.js";
import { calendarDate } from "../../filings/dates.js";
import type { OnBad } from "../../filings/tables/table.js";
import { type Content, plain } from "./content.js";
import { type Line, partsOfLines } from "./pdf-layout.js";
import { withoutRunningLines } from "./pdf-margins.js";

type Pdf = Awaited<ReturnType<typeof getDocumentProxy>>;
type Page = Awaited<ReturnType<Pdf["getPage"]>>;

const SCAN = "it has no text, as in a scan. Run OCR on it first";
/** In multiples of the font's size: the gaps that part two words, and two cells of a table. */
const WORD_GAP = 0.15;
const CELL_GAP = 1.5;
/** A printed or scanned PDF is made whenever someone wants a copy. */
const PRINTED = /skia|chrom|mozilla|cairo|quartz|print|scan|ocr|wkhtml|ghostscript/i;
/** What programs put in place of a title. */
const NO_TITLE =
  /^(?:untitled|about:blank|microsoft \w+ - |https?:|(?:powerpoint )?presentation\d*$|document\d*$)|\.[a-z]{2,4}$/i;

/** In the order in which they are drawn, which follows columns as a reader does. */
async function linesOf(page: Page): Promise<Line[]> {
  const { items, styles } = await page.getTextContent();
  const viewport = page.getViewport({ scale: 1 });
  const lines: Line[] = [];
  let longest = 0;
  for (const item of items) {
    if (!("str" in item) || !item.str.trim()) continue;
    const [, , skew, height, x, y] = item.transform;
    const [left, baseline] = viewport.convertToViewportPoint(x, y);
    const size = Math.round(Math.hypot(skew, height) * 10) / 10;
    const right = left + item.width;
    const isCode = styles[item.fontName]?.fontFamily === "monospace";
    const style = { size, baseline, isCode };
    const line = lines.at(-1);
    const cell = line?.cells.at(-1);
    if (!line || !cell || Math.abs(baseline - line.baseline) > 0.6 * Math.max(size, line.size)) {
      const cells = [{ text: item.str, left, right }];
      lines.push({
        ...style,
        page: page.pageNumber,
        pageHeight: viewport.height,
        fonts: new Set([item.fontName]),
        cells,
      });
      longest = item.str.length;
      continue;
    }
    const gap = (left - cell.right) / Math.max(size, line.size);
    // A raised figure marks a footnote or a power, and mustn't become a digit of the number before it.
    const isRaised = size < 0.85 * line.size && baseline < line.baseline - 0.2 * line.size && /^\d/.test(item.str);
    if (gap > CELL_GAP) line.cells.push({ text: item.str, left, right });
    else Object.assign(cell, { text: cell.text + (isRaised ? "^" : gap > WORD_GAP ? " " : "") + item.str, right });
    line.fonts.add(item.fontName);
    // A line has the style of its longest piece of prose.
    if (isCode === line.isCode ? item.str.length > longest : line.isCode) {
      Object.assign(line, style);
      longest = item.str.length;
    }
  }
  return lines;
}

async function hasImage(page: Page): Promise<boolean> {
  const { OPS } = await getResolvedPDFJS();
  const { fnArray } = await page.getOperatorList();
  return fnArray.includes(OPS.paintImageXObject) || fnArray.includes(OPS.paintImageMaskXObject);
}

async function metadataOf(pdf: Pdf): Promise<Pick<Content, "metadataTitle" | "createdDate">> {
  const { Title, CreationDate, Creator, Producer } = (await getMeta(pdf)).info;
  const title = plain(String(Title ?? ""));
  const [, year, month, day] = String(CreationDate).match(/(\d{4})(\d\d)(\d\d)/) ?? [];
  const isPrinted = PRINTED.test(`${Creator} ${Producer}`);
  return {
    metadataTitle: NO_TITLE.test(title) ? undefined : title,
    createdDate: isPrinted ? undefined : calendarDate(Number(year), Number(month), Number(day)),
  };
}

async function extract(bytes: Buffer) {
  // At a higher verbosity, PDF.js prints its warnings to the console.
  const pdf = await getDocumentProxy(new Uint8Array(bytes), { verbosity: 0 });
  try {
    const pages: Line[][] = [];
    for (let number = 1; number <= pdf.numPages; number++) pages.push(await linesOf(await pdf.getPage(number)));
    const bodies = withoutRunningLines(pages);
    const lines = bodies.flat();
    const scanned: number[] = [];
    for (const [index, { length }] of lines.length > 0 ? bodies.entries() : []) {
      if (length === 0 && (await hasImage(await pdf.getPage(index + 1)))) scanned.push(index + 1);
    }
    return { lines, scanned, metadata: await metadataOf(pdf) };
  } finally {
    await pdf.destroy();
  }
}

/** `onBad` is told of each page that is only an image. */
export async function pdfContent(path: string, bytes: Buffer, onBad: OnBad): Promise<Content> {
  const { lines, scanned, metadata } = await extract(bytes).catch((error) => {
    const fault =
      error.name === "PasswordException"
        ? "it is encrypted. Save a copy without the password"
        : `it isn't a whole PDF (${messageOf(error).replace(/\.$/, "")})`;
    throw new BadFileError(path, null, fault);
  });
  if (lines.length === 0) throw new BadFileError(path, null, SCAN);
  for (const page of scanned) onBad(new BadFileError(path, `page ${page}`, SCAN));
  return { parts: partsOfLines(lines), ...metadata };
}
