// Downloads one filing into a folder, and keeps it only if it is whole.

import { type DownloadFolder, withReplyOnDisk } from "../../../store/download-folder.js";
import { BadFileError, GainchainError, StoppedError } from "../../../support/errors.js";
import { byteStream } from "../../../support/files/text-files.js";
import { TransientError } from "../../../support/network/retry.js";
import { DOCUMENT_END, isSubmission, parseSubmission, readTextDocuments } from "../documents/submission.js";
import type { EdgarClient } from "./client.js";
import type { ListedFiling } from "./filing-history.js";

/** The earliest submissions end with IMS-DOCUMENT, and a signature's last line may follow the tag. */
const END_TAG = /<\/(?:SEC|IMS)-DOCUMENT>/;
const TAIL_BYTES = 500;
const CITES_ANNUAL_REPORT = /exhibit(?:\s|&#?\w+;)+13\b|annual\s+report\s+to\s+(?:share|stock)/i;

/** Why a filing can't be had. */
type Reason = string;

/** The tag that ends a whole submission, if the file has it. */
async function endTagOf(path: string): Promise<string | undefined> {
  let tail = "";
  for await (const piece of byteStream(path))
    tail = (tail + piece.subarray(-TAIL_BYTES).toString("latin1")).slice(-TAIL_BYTES);
  return tail.match(END_TAG)?.[0];
}

/** The filing's text documents, followed by its end tag, which shows a later call that the file is whole. */
async function fetchWhole({ cik, id }: ListedFiling, edgar: EdgarClient): Promise<Buffer | Reason> {
  const read = (reply: Response): Promise<Buffer> =>
    withReplyOnDisk(reply.body ?? new Blob().stream(), async (path) => {
      const endTag = await endTagOf(path);
      const text = endTag && (await readTextDocuments(path));
      if (text && parseSubmission(text.toString("latin1"))?.facts.id === id)
        return Buffer.concat([text, Buffer.from(`\n${endTag}\n`)]);
      throw new TransientError(`${reply.url} gave something other than the whole filing.`, "answer");
    });
  try {
    const submission = await edgar.get("www", `/Archives/edgar/data/${Number(cik)}/${id}.txt`, read);
    return submission ?? "EDGAR doesn't have its file";
  } catch (error) {
    if (error instanceof BadFileError) return error.fault;
    const isFailedRequest = error instanceof GainchainError && !(error instanceof StoppedError);
    // In an outage or a block, every other filing would fail too.
    if (isFailedRequest && (await edgar.isAnswering())) return error.message.replace(/\.$/, "");
    throw error;
  }
}

/**
 * Whether a file without an end tag, as earlier releases wrote them all, looks cut. One that was cut between its
 * text documents shows it only by lacking the annual report that it cites.
 */
function looksCut(text: string): boolean {
  const submission = isSubmission(text) && parseSubmission(text);
  if (!submission || text.lastIndexOf("<DOCUMENT>") > text.lastIndexOf(DOCUMENT_END)) return true;
  const hasAnnualReport = submission.exhibits.some(({ type }) => /^(?:EX-13|ARS)/.test(type));
  return !hasAnnualReport && CITES_ANNUAL_REPORT.test(submission.content);
}

/** A broken archive has no text. */
async function storedText(path: string): Promise<Buffer> {
  return readTextDocuments(path).catch((error) => {
    if (error instanceof BadFileError) return Buffer.alloc(0);
    throw error;
  });
}

/** Whether the folder has the filing whole. A file that the user put there is taken as it is. */
export async function hasWhole({ id }: ListedFiling, folder: DownloadFolder): Promise<boolean> {
  const path = folder.fileOf(id);
  if (!path) return false;
  if (!folder.isDownloaded(id) || (await endTagOf(path).catch(() => undefined))) return true;
  return !looksCut((await storedText(path)).toString("latin1"));
}

/** Adds a filing that the folder has to the index, unless it is there. */
export async function indexFiling(filing: ListedFiling, folder: DownloadFolder): Promise<void> {
  const path = folder.fileOf(filing.id);
  if (!path || folder.isIndexed(filing.id)) return;
  // The submissions API gives this time in UTC for some companies and not for others, so the SGML header's is used.
  const acceptedInNewYork = parseSubmission((await storedText(path)).toString("latin1"))?.facts.acceptedAt ?? null;
  folder.enter({ ...filing, acceptedInNewYork });
}

/** Downloads the filing, or completes a cut copy. Returns the reason if it can't be had. */
export async function downloadFiling(
  filing: ListedFiling,
  folder: DownloadFolder,
  edgar: EdgarClient,
): Promise<Reason | undefined> {
  const cutPath = folder.fileOf(filing.id);
  const whole = await fetchWhole(filing, edgar);
  if (typeof whole === "string") return cutPath ? `${cutPath} looks cut short, and ${whole}` : whole;
  const start = cutPath && (await storedText(cutPath));
  if (start && !whole.subarray(0, start.length).equals(start))
    return `${cutPath} looks cut short, but differs from EDGAR's file and may have your changes. Move it away`;
  await folder.add(filing, whole);
  await indexFiling(filing, folder);
  return undefined;
}
