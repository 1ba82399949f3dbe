// The packages that find files of their own at run time, and so travel whole.
import { existsSync } from "node:fs";
import { cp, readFile } from "node:fs/promises";
import { join, relative } from "node:path";
import { packageFolder } from "../../src/support/places.js";

/** Two with native code, one that starts threads from its own files, and one whose `require` calls esbuild can't follow. */
export const UNBUNDLED = ["tokenizers", "fs-native-extensions", "tinypool", "jsonc-parser"];

function isForAnotherPlatform(path: string): boolean {
  return /\.(node|bare)$/.test(path) && !path.includes(`${process.platform}-${process.arch}`);
}

/** With their dependencies, and only the native code that the packed Node can load. */
export async function copyPackages(root: string): Promise<void> {
  const folders = new Set(UNBUNDLED.map((name) => join(packageFolder, "node_modules", name)));
  for (const folder of folders) {
    const filter = (path: string): boolean => !isForAnotherPlatform(relative(folder, path));
    await cp(folder, join(root, relative(packageFolder, folder)), { recursive: true, dereference: true, filter });
    const { dependencies = {} } = JSON.parse(await readFile(join(folder, "package.json"), "utf8"));
    for (const name of Object.keys(dependencies)) {
      const nested = join(folder, "node_modules", name);
      folders.add(existsSync(nested) ? nested : join(packageFolder, "node_modules", name));
    }
  }
}
