// The one rule of every output folder: gainchain removes and overwrites only files that it wrote, and none that the
// recipe reads. A file is listed before it is written and unlisted after it is removed, so a crash loses track of none.

import { existsSync, lstatSync } from "node:fs";
import { lstat, mkdir, readdir, readFile, readlink, realpath, rename, rm, symlink } from "node:fs/promises";
import { basename, dirname, join, relative, sep } from "node:path";
import { difference } from "es-toolkit";
import { InputError, ifMissing } from "../../support/errors.js";
import {
  ASIDE_SUFFIX,
  remove,
  removeIfEmpty,
  sync,
  withFolderAside,
  writeDurably,
} from "../../support/files/durable.js";
import { FileLists, LEDGER_FOLDER } from "./file-lists.js";
import { LATEST_LINK, OUTPUT_KINDS, type OutputKind } from "./recognise.js";

/** Even one whose checkpoint is gone for now. */
function isLatestLink(path: string): boolean {
  return basename(path) === LATEST_LINK && Boolean(lstatSync(path, { throwIfNoEntry: false })?.isSymbolicLink());
}

/** One kind of output in one folder. Each kind has one writer at a time, so each has a separate list. */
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
      const stats = await lstat(path).catch(ifMissing);
      if (stats && !listed.has(path)) for (const file of await this.files(dirname(path))) listed.add(file);
      if (!stats || (stats.isFile() && listed.has(path))) continue;
      throw new InputError(
        `${path} is in the way, and gainchain didn't write it. Move it, or choose another folder with --out.`,
      );
    }
    await this.lists.change("add", paths);
  }

  /** Skips files that already hold their text. Returns whether it wrote any. */
  async writeAll(texts: Map<string, string | Uint8Array>): Promise<boolean> {
    const changed = new Map(texts);
    for (const [path, text] of texts) {
      if ((await readFile(path).catch(() => undefined))?.equals(Buffer.from(text))) changed.delete(path);
    }
    if (changed.size > 0) await this.claim(...changed.keys());
    for (const [path, text] of changed) await writeDurably(path, text);
    return changed.size > 0;
  }

  /** Returns whether the file changed. */
  write(path: string, text: string | Uint8Array): Promise<boolean> {
    return this.writeAll(new Map([[path, text]]));
  }

  /** Makes `path` a symbolic link to `target` in one step, or with no target removes gainchain's link there. */
  async link(path: string, target: string | undefined): Promise<void> {
    const aside = path + ASIDE_SUFFIX;
    await remove(aside);
    const current = await readlink(path).catch(() => undefined);
    if (current === target) return;
    const isOurs = current !== undefined && (await this.owns(path));
    if (target === undefined) {
      if (isOurs) await rm(path);
      return;
    }
    if (!isOurs) await this.claim(path);
    await symlink(target, aside);
    await rename(aside, path);
    await sync(dirname(path));
  }

  /** Removes gainchain's files at or under each path, and the folders that this leaves empty. */
  async remove(...paths: string[]): Promise<void> {
    const gone: string[] = [];
    for (const path of paths) await this.checkUnread(path);
    for (const path of paths) gone.push(...(await this.removeFiles(path)));
    if (gone.length > 0) await this.lists.change("delete", gone);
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
    // The temporary folder goes beside the real path, since a file can't be renamed onto another disk.
    const real = (await realpath(folder).catch(ifMissing)) ?? folder;
    return withFolderAside(real, fill, async (result, aside, syncedFiles) => {
      if (isUnchanged(result)) return;
      await this.checkUnread(folder);
      const old = await this.files(folder);
      const files = await syncedFiles();
      const paths = files.map((file) => join(folder, file));
      await this.claim(...paths);
      await this.removeFiles(folder);
      // One rename of the whole folder, unless the old one still holds a user's files or this ledger's list.
      for (const file of existsSync(folder) ? files : [""]) {
        const target = join(folder, file);
        await mkdir(dirname(target), { recursive: true });
        await rename(join(aside, file), target);
        await sync(dirname(target));
      }
      await this.lists.change("delete", difference(old, paths));
    });
  }

  /** Unlists files that were claimed and never written, or have been deleted, so that a user may have those names. */
  async forgetMissing(): Promise<void> {
    const missing = (await this.files()).filter((file) => !existsSync(file) && !isLatestLink(file));
    await this.lists.change("delete", missing);
  }

  private async isRead(file: string): Promise<boolean> {
    return this.reads.size > 0 && this.reads.has((await realpath(file).catch(ifMissing)) ?? "");
  }

  private async removeFiles(path: string): Promise<string[]> {
    const files = await this.files(path);
    const parent = path === this.root ? path : dirname(path);
    const realParent = await realpath(parent).catch(ifMissing);
    for (const file of files) {
      // A link within `path` is the user's, who has moved its target, perhaps in order to keep it.
      const direct = realParent && join(realParent, relative(parent, file));
      if ((await realpath(file).catch(ifMissing)) === direct && direct && (await lstat(file)).isFile()) await rm(file);
      let folder = dirname(file);
      while (folder !== this.root && (await removeIfEmpty(folder))) folder = dirname(folder);
    }
    return files;
  }
}

/** A folder for one command's output, which must be new or empty, or hold such output already. */
export async function outputFolder(path: string, kind: OutputKind, output: string): Promise<Ledger> {
  const ledger = new Ledger(path, kind);
  const isEmpty = !existsSync(path) || (await readdir(path).catch(ifMissing))?.length === 0;
  if (isEmpty || (await ledger.files()).length > 0) return ledger;
  throw new InputError(`${path} holds something other than ${output}. Choose another folder with --out.`);
}

/** Answers, and what the runs of a sweep share. No user's file has such a name, so no list holds them. */
const NAMED_BY_HASH = /\/(answers|shared\.cache)\/[0-9a-f]{32}[^/]*$/;
const TEMPORARY = /\/(run|report)\.lock$|\.gainchain\.partial(\/|$)/;

/** The `files` under `top`, less gainchain's output: a run may lie in the folder that it reads its data from. */
export async function withoutOutput(top: string, files: string[]): Promise<string[]> {
  const folders = new Set([top]);
  for (const file of files) {
    for (let folder = dirname(file); folder.length > top.length; folder = dirname(folder)) folders.add(folder);
  }
  const outputs = new Set<string>();
  for (const folder of [...folders].filter((folder) => existsSync(join(folder, LEDGER_FOLDER)))) {
    for (const kind of OUTPUT_KINDS) for (const file of await new Ledger(folder, kind).files()) outputs.add(file);
  }
  const links = [...outputs].filter((output) => basename(output) === LATEST_LINK);
  const isOutput = (file: string): boolean => outputs.has(file) || links.some((link) => file.startsWith(link + sep));
  return files.filter(
    (file) => !isOutput(file) && !NAMED_BY_HASH.test(file) && !TEMPORARY.test(file.slice(top.length)),
  );
}
