/** A failure whose message says all that a user needs. The command exits with 1. */
export class GainchainError extends Error {
  override name = "GainchainError";
}

/** Something is wrong with a recipe, a file or an argument, and nothing was changed. The command exits with 2. */
export class InputError extends GainchainError {
  override name = "InputError";
}

/** What is wrong with a file, or with one place in it, such as "line 3". */
export class BadFileError extends InputError {
  constructor(
    readonly path: string,
    readonly place: string | null,
    readonly fault: string,
  ) {
    super(`${path}${place ? `, ${place}` : ""}: ${fault}.`);
  }
}

/** The caller's signal stopped the work, and what was done is saved. The command exits with 75. */
export class StoppedError extends GainchainError {
  override name = "StoppedError";

  constructor(message = "Stopped.") {
    super(message);
  }
}

export class DiskFullError extends GainchainError {
  override name = "DiskFullError";
}

export function codeOf(error: unknown): string | undefined {
  return (error as NodeJS.ErrnoException | undefined)?.code;
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** For a `catch`: turns bad input into `undefined`. */
export function ifBadInput(error: unknown): undefined {
  if (!(error instanceof InputError)) throw error;
}

/** For a `catch`: turns a missing file into `undefined`. */
export function ifMissing(error: unknown): undefined {
  if (!["ENOENT", "ENOTDIR", "ENAMETOOLONG"].includes(codeOf(error) ?? "")) throw error;
}
