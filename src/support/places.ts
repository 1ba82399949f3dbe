import { readFileSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";

export const packageFolder: string = fileURLToPath(new URL("../..", import.meta.url));

export const packageVersion: string = JSON.parse(readFileSync(join(packageFolder, "package.json"), "utf8")).version;

export function userCacheFolder(): string {
  return process.env.XDG_CACHE_HOME || join(homedir(), ".cache");
}

/** Everything here can be deleted and is made again when needed. */
export function cacheFolder(...parts: string[]): string {
  return resolve(process.env.GAINCHAIN_CACHE || join(userCacheFolder(), "gainchain"), ...parts);
}

/** The folders above `path`, nearest first. */
export function ancestorsOf(path: string): string[] {
  const parent = dirname(path);
  return parent === path ? [] : [parent, ...ancestorsOf(parent)];
}

/** Resolves a path that a user wrote in a file in `folder`, and expands a leading `~`. */
export function resolveFrom(folder: string, path: string): string {
  return resolve(
    folder,
    path.replace(/^~(?=\/|$)/, () => homedir()),
  );
}
