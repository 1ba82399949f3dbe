// A user's code, as far as results depend on it.

export interface Code {
  /** What the paths of watched files are relative to. */
  folder: string;
  /** The digest of its source, and what release 7ab7e41 knew it by. */
  source: string;
  former: string;
  /** The files that `former` covers, and those that only `source` does. */
  entries: string[];
  imports: string[];
  /** Scripts and data that it names, which neither covers. */
  resources: string[];
}

export interface CodeVersion {
  source: string;
  /** What the run's phases and answers know it by. */
  sha256: string;
  /** The files beyond its source that it has used. */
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
