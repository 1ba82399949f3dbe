// What a source of documents holds, before their text is needed.

import type { ManifestPart } from "../../store/prepared.js";
import type { Document } from "./document.js";

export interface Entry extends Pick<Document, "id" | "date"> {
  /** A hash of all that is read of it. */
  version: string;
  /** For a filing: its company, and its file if that holds no other. */
  subject?: string | undefined;
  file?: string | undefined;
  read(): Promise<Document>;
}

export interface Listing extends Pick<ManifestPart, "dropped" | "skipped" | "datasets"> {
  /** By date, and then by id. */
  entries: Entry[];
  warnings: string[];
}
