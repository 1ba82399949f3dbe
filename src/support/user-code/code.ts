// A user's code, as far as results depend on it.

export interface Code {
  /** What the paths of watched files are relative to. */
  folder: string;
  /** The digest of its source and its local imports. */
  source: string;
  /** The digest of its entry files alone, by which release 7ab7e41 knew it. */
  former: string;
  /** The files that `former` covers, and those that only `source` does. */
  entries: string[];
  imports: string[];
  /** Scripts and data files that the source names, which neither digest covers. */
  resources: string[];
}

export interface CodeVersion {
  source: string;
  /** The digest by which the run's phases and answers know this version. */
  sha256: string;
  /** Hashes of the files beyond its source that this version has used. */
  watched: Record<string, string>;
}

/** What a run knows of its code beyond what the source shows, so that a digest changes just when the files do. */
export interface CodeHistory {
  readonly versions: CodeVersion[];
  /** Set once the run has begun, since a plan leaves no files. */
  save?: () => Promise<unknown>;
  digestOf(code: Code): Promise<string>;
  /** Notes that the code with this digest has loaded files that its source doesn't name. */
  watch(sha256: string, folder: string, files: string[]): Promise<void>;
}
