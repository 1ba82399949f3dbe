import { randomUUID } from "node:crypto";
import { type FileHandle, open, unlink } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";

/** Reads one text back. */
export type StoredText = () => Promise<string>;

/** Holds filings' texts on disk while they are sorted and split, since a data set can be larger than memory. */
export class TextStore {
  private size = 0;

  private constructor(private readonly file: FileHandle) {}

  static async open(): Promise<TextStore> {
    const path = join(tmpdir(), `gainchain-${randomUUID()}`);
    const file = await open(path, "ax+", 0o600);
    // Nameless from here on, so that no crash can leave it behind.
    await unlink(path);
    return new TextStore(file);
  }

  async add(text: string): Promise<StoredText> {
    const bytes = Buffer.from(text);
    const stored = this.reader(this.size, bytes.length);
    this.size += bytes.length;
    await this.file.appendFile(bytes);
    return stored;
  }

  private reader(position: number, length: number): StoredText {
    return async () => (await this.file.read(Buffer.allocUnsafe(length), 0, length, position)).buffer.toString();
  }

  close(): Promise<void> {
    return this.file.close();
  }
}
