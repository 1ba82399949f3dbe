// Lays out the check as a small copy of the package, and compresses it.
import { copyFile, cp, readFile, stat } from "node:fs/promises";
import { join } from "node:path";
import { execa } from "execa";
import { glob } from "tinyglobby";
import { withScratchFolder } from "../../src/support/files/scratch.js";
import { packageFolder } from "../../src/support/places.js";
import { bundleInto } from "./bundle.js";
import { copyPackages } from "./packages.js";

export const FOLDER_NAME = "gainchain-gpu-check";
export const ARCHIVE_FILE = `${FOLDER_NAME}.tar.xz`;

const MOST_BYTES = 60e6;
/** What the check reads besides the package's own files. */
const CHECK_FILES = ["package.json", "bench/peers", "gpu-check/checks/graph_decoding.py", "tests/vectors"];

/** Each keeps its path, since the code finds them from `packageFolder`. The bundle takes the place of `dist`. */
export async function copiedFiles(): Promise<string[]> {
  const { files } = JSON.parse(await readFile(join(packageFolder, "package.json"), "utf8"));
  return glob([...files, ...CHECK_FILES], { cwd: packageFolder, ignore: ["dist", "**/__pycache__"] });
}

async function layOut(root: string): Promise<void> {
  await bundleInto(root);
  await copyPackages(root);
  for (const path of await copiedFiles()) await cp(join(packageFolder, path), join(root, path));
  await copyFile(process.execPath, join(root, "node"));
  await copyFile(join(import.meta.dirname, "run.sh"), join(root, "run"));
}

/** Returns its size. One that is too large is not written. */
export function writeArchive(file: string): Promise<number> {
  if (process.platform !== "linux") throw new Error("The archive carries this machine's Node, so pack it on Linux.");
  return withScratchFolder(async (scratch) => {
    await layOut(join(scratch, FOLDER_NAME));
    // Higher levels save a sixth of the size, and take several times as long.
    await execa("tar", ["-cJf", ARCHIVE_FILE, FOLDER_NAME], { cwd: scratch, env: { XZ_OPT: "-1" } });
    const { size } = await stat(join(scratch, ARCHIVE_FILE));
    if (size > MOST_BYTES) throw new Error(`The archive has ${size} bytes, and may have ${MOST_BYTES / 1e6} MB.`);
    await copyFile(join(scratch, ARCHIVE_FILE), file);
    return size;
  });
}
