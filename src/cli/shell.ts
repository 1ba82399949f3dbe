// What every command has to work with.

// biome-ignore lint/style/noRestrictedImports: it opens no file.
import { createWriteStream, fstatSync } from "node:fs";
import { relative } from "node:path";
import type { Writable } from "node:stream";
import type { PredictEvent } from "../api/predict.js";
import type { ChainEvent } from "../chain/context.js";
import { codeOf, GainchainError, messageOf } from "../support/errors.js";
import type { Events } from "../support/job.js";
import { jsonText } from "../support/json.js";
import { shellWord } from "../support/words.js";
import { Display } from "./display.js";
import type { JsonFlag } from "./options.js";

/** Relative to the working directory, if it lies within that. */
export function nearPath(path: string): string {
  const near = relative(".", path) || ".";
  return near.startsWith("..") ? path : near.replace(/^-/, "./-");
}

/** Results go to standard output, so a result that isn't written in full is a failure. */
class StandardOutput {
  /** To a file, `process.stdout` drops what a short write leaves over, as when the disk fills in mid-line. */
  private readonly stream: Writable = fstatSync(1).isFile()
    ? createWriteStream("", { fd: 1, autoClose: false }).on("error", () => {})
    : process.stdout;
  private latest = Promise.resolve(true);
  private failure: unknown;

  /** Resolves once the text is written, to whether anyone is still reading. */
  write(text: string): Promise<boolean> {
    if (this.failure) return Promise.resolve(false);
    this.latest = new Promise((resolve) =>
      this.stream.write(text, (error) => {
        this.failure ??= error;
        resolve(!error);
      }),
    );
    return this.latest;
  }

  /** A reader that has left, as `head` does, has all that it wanted. */
  async checkWritten(): Promise<void> {
    await this.latest;
    if (!this.failure || codeOf(this.failure) === "EPIPE") return;
    throw new GainchainError(`Standard output couldn't be written (${messageOf(this.failure)}).`);
  }
}

export class Shell {
  readonly display = new Display();
  readonly output = new StandardOutput();
  /** The run's folder, once it holds the plan. Until then, only the same command again continues the work. */
  runFolder?: string;
  exitCode = 0;

  constructor(
    private readonly args: string[],
    readonly signal: AbortSignal,
  ) {}

  get resumeCommand(): string {
    return ["gainchain", ...(this.runFolder ? ["resume", this.runFolder] : this.args)].map(shellWord).join(" ");
  }

  /** Shows a job's events, and returns its result. */
  async follow<Result>(events: Events<Result, ChainEvent | PredictEvent>): Promise<Result> {
    try {
      for await (const event of events) {
        if (event.type === "done") return event.result;
        if (event.type === "plan" || event.type === "sweep") this.runFolder ??= event.folder;
        if (event.type !== "forecast") this.display.show(event);
      }
      throw new Error("The events ended without a result.");
    } finally {
      this.display.finish();
    }
  }

  print(text: string): void {
    this.output.write(`${text}\n`);
  }

  /** Prints a result as JSON if `--json` was given, and else as text. */
  printResult<Result>(result: Result, { json }: JsonFlag, asText: (result: Result) => string): void {
    this.output.write(json ? jsonText(result) : `${asText(result)}\n`);
  }
}
