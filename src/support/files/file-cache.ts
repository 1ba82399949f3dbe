// For readers that poll: a file is read again only once it has changed.

import { stat } from "node:fs/promises";
import { ifMissing } from "../errors.js";

/** Changes whenever the file is written or replaced. Undefined if there is no such file. */
export async function versionOf(path: string): Promise<string | undefined> {
  const stats = await stat(path).catch(ifMissing);
  return stats && `${stats.ino} ${stats.size} ${stats.ctimeMs}`;
}

export class FileCache {
  private readonly entries = new Map<string, { version: string | undefined; value: unknown }>();

  /** `read` is also called for a missing file. Every caller must read a path in the same way. */
  async get<Value>(path: string, read: () => Promise<Value>): Promise<Value> {
    const version = await versionOf(path);
    const entry = this.entries.get(path);
    if (entry && entry.version === version) return entry.value as Value;
    const value = await read();
    this.entries.set(path, { version, value });
    return value;
  }
}
