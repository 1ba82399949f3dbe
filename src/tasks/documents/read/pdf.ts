// Takes the lines of text and the metadata out of a PDF.

import { maxBy } from "es-toolkit";
import { getDocumentProxy, getMeta, getResolvedPDFJS } from "unpdf";
import { BadFileError, messageOf } from "../../../support/errors.js";
import { at } from "../../../support/lists.js";
import { calendarDate } from "../../filings/dates.js";
import type { OnBad } from "../../filings/tables/table.js";
import { type Content, plain } from "./content.js";
import { type Cell, type Line, partsOfLines } from "./pdf-layout.js";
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

/** A run of text in one font. */
interface Span extends Pick<Line, "baseline" | "size" | "isCode">, Cell {
  font: string;
}

/** In the order in which they are drawn, which follows columns as a reader does. */
async function spansOf(page: Page): Promise<Span[]> {
  const { items, styles } = await page.getTextContent();
  const viewport = page.getViewport({ scale: 1 });
  return items.flatMap((item) => {
    if (!("str" in item) || !item.str.trim()) return [];
    const [, , skew, height, x, y] = item.transform;
    const [left, baseline] = viewport.convertToViewportPoint(x, y);
    const size = Math.round(Math.hypot(skew, height) * 10) / 10;
    const isCode = styles[item.fontName]?.fontFamily === "monospace";
    return { text: item.str, left, right: left + item.width, baseline, size, font: item.fontName, isCode };
  });
}

function isOnSameLine(before: Span, span: Span): boolean {
  return Math.abs(span.baseline - before.baseline) <= 0.6 * Math.max(span.size, before.size);
}

function gapBetween(before: Span, span: Span): number {
  return (span.left - before.right) / Math.max(span.size, before.size);
}

/** A raised figure marks a footnote or a power, and mustn't become a digit of the number before it. */
function separatorOf(before: Span, span: Span): string {
  const isRaised = span.size < 0.85 * before.size && span.baseline < before.baseline - 0.2 * before.size;
  if (isRaised && /^\d/.test(span.text)) return "^";
  return gapBetween(before, span) > WORD_GAP ? " " : "";
}

/** A wide gap opens a cell. After a column's longest cell the gap is narrow, but other rows show where it ends. */
function cellsOf(spans: Span[], columnStarts: Set<string>): Cell[] {
  const cells: Cell[] = [];
  for (const [index, span] of spans.entries()) {
    const before = spans[index - 1];
    const cell = cells.at(-1);
    const minGap = columnStarts.has(span.left.toFixed(1)) ? WORD_GAP : CELL_GAP;
    if (before && cell && gapBetween(before, span) <= minGap) {
      cell.text += separatorOf(before, span) + span.text;
      cell.right = span.right;
    } else {
      cells.push({ text: span.text, left: span.left, right: span.right });
    }
  }
  return cells;
}

async function linesOf(page: Page): Promise<Line[]> {
  const lines: Span[][] = [];
  const columnStarts = new Set<string>();
  for (const span of await spansOf(page)) {
    const before = lines.at(-1)?.at(-1);
    if (!before || !isOnSameLine(before, span)) lines.push([]);
    else if (gapBetween(before, span) > CELL_GAP) columnStarts.add(span.left.toFixed(1));
    lines.at(-1)?.push(span);
  }
  const pageHeight = page.getViewport({ scale: 1 }).height;
  return lines.map((spans) => {
    // A line has the style of its longest piece of prose.
    const prose = spans.filter(({ isCode }) => !isCode);
    const { baseline, size, isCode } = maxBy(prose, ({ text }) => text.length) ?? at(spans, 0);
    const fonts = new Set(spans.map(({ font }) => font));
    return { page: page.pageNumber, pageHeight, baseline, size, isCode, fonts, cells: cellsOf(spans, columnStarts) };
  });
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
