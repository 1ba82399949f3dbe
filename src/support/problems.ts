import { InputError } from "./errors.js";
import { counted } from "./words.js";

/** Only a file that isn't a recipe at all has more problems than this. */
const MOST_SHOWN = 100;

export type Path = readonly PropertyKey[];

export type AddProblem = (key: string, message: string) => void;

export interface Problem {
  /** Such as `phases[1].layers`. */
  place: string;
  line: number | undefined;
  /** The value, what is wrong with it, and the way out. */
  message: string;
}

export class RecipeError extends InputError {
  override name = "RecipeError";

  constructor(
    source: string,
    readonly problems: Problem[],
  ) {
    const lines = problems.map(({ place, line, message }) => `  ${line ? `line ${line}: ` : ""}${place} ${message}`);
    super([`${source} has ${counted(problems.length, "problem")}:`, ...lines].join("\n"));
  }
}

export function placeOf(path: Path): string {
  const steps = path.map((key) => (typeof key === "number" ? `[${key}]` : `.${String(key)}`));
  return steps.join("").replace(/^\./, "") || "the recipe";
}

export function isWithin(path: Path, section: Path): boolean {
  return section.every((key, depth) => path[depth] === key);
}

/** Gathers all of a recipe's problems, so that one attempt shows them all. */
export class Problems {
  private readonly problems: Problem[] = [];
  private readonly refused = new Set<string>();

  constructor(
    private readonly source: string,
    private readonly lineOf: (path: Path) => number | undefined,
  ) {}

  get any(): boolean {
    return this.problems.length > 0;
  }

  has(path: Path): boolean {
    return this.refused.has(placeOf(path)) || this.problems.some(({ place }) => place === placeOf(path));
  }

  /** Notes that a setting was left out for a problem within it, such as one bad item of a list. */
  refuse(path: Path): void {
    this.refused.add(placeOf(path));
  }

  add(path: Path, message: string): void {
    if (this.problems.length >= MOST_SHOWN) return;
    const place = placeOf(path);
    // An entry with `periods` is checked once for each.
    if (this.problems.some((known) => known.place === place && known.message === message)) return;
    this.problems.push({ place, line: this.lineOf(path), message });
  }

  /** Returns an `add` for the settings of the section at `path`, such as a phase. */
  within(path: Path): AddProblem {
    return (key, message) => this.add([...path, key], message);
  }

  /** If `work` throws an InputError, records it as a problem at `path` and returns undefined. */
  async catching<Result>(path: Path, work: () => Promise<Result>): Promise<Result | undefined> {
    try {
      return await work();
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      this.add(path, `can't be used. ${error.message}`);
      return undefined;
    }
  }

  error(): RecipeError {
    return new RecipeError(
      this.source,
      this.problems.toSorted((a, b) => (a.line ?? 0) - (b.line ?? 0)),
    );
  }
}
