// Downloads filings into a folder.

import { type DownloadFolder, withReplyOnDisk } from "../../../store/download-folder.js";
import { BadFileError } from "../../../support/errors.js";
import { TransientError } from "../../../support/network/retry.js";
import { parseSubmission, readTextDocuments } from "../documents/submission.js";
import type { EdgarClient } from "./client.js";
import type { ListedFiling } from "./filing-history.js";

/** A string is the reason why the filing can't be downloaded. */
async function submissionOf({ cik, id }: ListedFiling, edgar: EdgarClient): Promise<Buffer | string> {
  async function read(reply: Response): Promise<Buffer> {
    const text = await withReplyOnDisk(reply.body ?? new Blob().stream(), readTextDocuments);
    if (parseSubmission(text.toString("latin1"))?.facts.id === id) return text;
    throw new TransientError(`${reply.url} gave something other than the whole filing.`, "answer");
  }
  try {
    const submission = await edgar.get("www", `/Archives/edgar/data/${Number(cik)}/${id}.txt`, read);
    return submission ?? "EDGAR doesn't have its file";
  } catch (error) {
    if (error instanceof BadFileError) return error.fault;
    throw error;
  }
}

/** Downloads the filing unless the folder has it, and adds it to the index. Returns the reason if it is unavailable. */
export async function downloadFiling(
  filing: ListedFiling,
  folder: DownloadFolder,
  edgar: EdgarClient,
): Promise<string | undefined> {
  const present = folder.fileOf(filing.id);
  if (present && folder.isIndexed(filing.id)) return undefined;
  const text = present ? await readTextDocuments(present) : await submissionOf(filing, edgar);
  if (typeof text === "string") return text;
  if (!present) await folder.add(filing, text);
  // The submissions API gives this time in UTC for some companies and not for others, so the SGML header's is used.
  const acceptedInNewYork = parseSubmission(text.toString("latin1"))?.facts.acceptedAt ?? null;
  if (!folder.isIndexed(filing.id)) folder.enter({ ...filing, acceptedInNewYork });
  return undefined;
}
