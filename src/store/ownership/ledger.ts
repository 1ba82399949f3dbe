// The one rule of every output folder: gainchain removes and overwrites only files that it wrote, and none that the
// recipe reads. A file is entered before it is written and struck out after it is removed, so a crash loses none.

import { existsSync } from "node:fs";
import { lstat, mkdir, readFile, realpath, rename, rm } from "node:fs/promises";
import { dirname, join, relative } from "node:path";
import { InputError, ifMissing } from "../../support/errors.js";
import { removeIfEmpty, sync, withFolderAside, writeDurably } from "../../support/files/durable.js";
import { FileLists } from "./file-lists.js";
import type { OutputKind } from "./recognise.js";

/** One kind of output in one folder. Each kind has one writer at a time, so each has a list of its own. */
export class Ledger {
  readonly lists: FileLists;
  /** The real paths of what the recipe reads. */
  reads: ReadonlySet<string> = new Set();

  constructor(
    readonly root: string,
    kind: OutputKind,
  ) {
    this.lists = new FileLists(root, kind);
  }

  /** The files that gainchain wrote at or under `path`. */
  files(path = this.root): Promise<string[]> {
    return this.lists.under(path);
  }

  async owns(file: string): Promise<boolean> {
    return (await this.files(file)).includes(file);
  }

  /** The first of gainchain's files at or under `path` that the recipe reads. */
  async firstRead(path: string): Promise<string | undefined> {
    for (const file of await this.files(path)) if (await this.isRead(file)) return file;
    return undefined;
  }

  /** Throws if the recipe reads any of gainchain's files at or under `path`. */
  async checkUnread(path: string): Promise<void> {
    const file = await this.firstRead(path);
    if (!file) return;
    throw new InputError(
      `This would replace ${file}, which the recipe reads. Choose another folder with --out, or have the recipe read a copy.`,
    );
  }

  /** Call before writing any of `paths`. Throws if a user's file is in the way. */
  async claim(...paths: string[]): Promise<void> {
    for (const path of paths) if (await this.isRead(path)) await this.checkUnread(path);
    const listed = new Set<string>();
    for (const path of paths) {
      const found = await lstat(path).catch(ifMissing);
      if (found && !listed.has(path)) for (const file of await this.files(dirname(path))) listed.add(file);
      if (!found || (found.isFile() && listed.has(path))) continue;
      throw new InputError(
        `${path} is in the way, and gainchain didn't write it. Move it, or choose another folder with --out.`,
      );
    }
    await this.lists.change("add", paths);
  }

  /** Leaves a file that already holds its text as it is. Says whether it wrote any. */
  async writeAll(texts: Map<string, string | Uint8Array>): Promise<boolean> {
    const changed = new Map(texts);
    for (const [path, text] of texts) {
      if ((await readFile(path).catch(() => undefined))?.equals(Buffer.from(text))) changed.delete(path);
    }
    if (changed.size > 0) await this.claim(...changed.keys());
    for (const [path, text] of changed) await writeDurably(path, text);
    return changed.size > 0;
  }

  /** Says whether it wrote. */
  write(path: string, text: string | Uint8Array): Promise<boolean> {
    return this.writeAll(new Map([[path, text]]));
  }

  /** Removes gainchain's files at or under each path, and the folders that this leaves empty. */
  async remove(...paths: string[]): Promise<void> {
    const gone: string[] = [];
    for (const path of paths) await this.checkUnread(path);
    for (const path of paths) gone.push(...(await this.removeFiles(path)));
    if (gone.length > 0) await this.strikeOut(gone);
  }

  /**
   * Replaces gainchain's files in `folder` with those that `fill` writes into an empty one, unless `isUnchanged` says
   * that they are the same. If `fill` fails, the old ones stay.
   */
  async replaceFolder<Result>(
    folder: string,
    fill: (aside: string) => Promise<Result>,
    isUnchanged: (result: Result) => boolean = () => false,
  ): Promise<Result> {
    // Beside where it really lies, since a file can't be renamed onto another disk.
    const real = (await realpath(folder).catch(ifMissing)) ?? folder;
    return withFolderAside(real, fill, async (result, aside, syncedFiles) => {
      if (isUnchanged(result)) return;
      await this.checkUnread(folder);
      const [old, files] = [await this.files(folder), await syncedFiles()];
      const paths = new Set(files.map((file) => join(folder, file)));
      await this.claim(...paths);
      await this.removeFiles(folder);
      // Whole, unless the folder still holds a user's files or this list.
      for (const file of existsSync(folder) ? files : [""]) {
        const target = join(folder, file);
        await mkdir(dirname(target), { recursive: true });
        await rename(join(aside, file), target);
        await sync(dirname(target));
      }
      await this.strikeOut(old.filter((path) => !paths.has(path)));
    });
  }

  /** Strikes out what was claimed and never written, or has been deleted, so that a user may have those names. */
  async forgetMissing(): Promise<void> {
    await this.strikeOut((await this.files()).filter((file) => !existsSync(file)));
  }

  private async isRead(file: string): Promise<boolean> {
    return this.reads.size > 0 && this.reads.has((await realpath(file).catch(ifMissing)) ?? "");
  }

  private async removeFiles(path: string): Promise<string[]> {
    const [files, realRoot] = [await this.files(path), await realpath(this.root).catch(ifMissing)];
    const above = path === this.root ? realRoot : await realpath(dirname(path)).catch(ifMissing);
    for (const file of files) {
      // A link within `path` is the user's, who has moved what it points to, perhaps in order to keep it.
      const direct = above && join(above, relative(path === this.root ? path : dirname(path), file));
      if ((await realpath(file).catch(ifMissing)) === direct && direct && (await lstat(file)).isFile()) await rm(file);
      let folder = dirname(file);
      while (folder !== this.root && (await removeIfEmpty(folder))) folder = dirname(folder);
    }
    return files;
  }

  private strikeOut(paths: string[]): Promise<void> {
    return this.lists.change("delete", paths);
  }
}
