// Results go to standard output, so one that isn't written in full is a failure.
// biome-ignore lint/style/noRestrictedImports: it opens no file.
import { createWriteStream, fstatSync } from "node:fs";
import type { Writable } from "node:stream";
import { codeOf, GainchainError, messageOf } from "../support/errors.js";

export class StandardOutput {
  /** To a file, Node's own stream drops what a short write leaves over, as when the disk fills in mid-line. */
  private readonly stream: Writable = fstatSync(1).isFile()
    ? createWriteStream("", { fd: 1, autoClose: false }).on("error", () => {})
    : process.stdout;
  private latest = Promise.resolve(true);
  private failure: unknown;

  /** Says whether the text was taken. */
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
