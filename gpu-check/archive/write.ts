// Lays out the check as a small copy of the package, and compresses it.
import { copyFile, cp, stat } from "node:fs/promises";
import { basename, join } from "node:path";
import { execa } from "execa";
import { withScratchFolder } from "../../src/support/files/scratch.js";
import { packageFolder } from "../../src/support/places.js";
import { bundleInto } from "./bundle.js";
import { copyPackages } from "./packages.js";

export const FOLDER_NAME = "gainchain-gpu-check";
export const ARCHIVE_FILE = `${FOLDER_NAME}.tar.xz`;

const MOST_BYTES = 60e6;
/** Each keeps its path, since the code finds them from `packageFolder`. */
const COPIED = [
  "package.json",
  "kernel/gainchain_kernel",
  "kernel/requirements.txt",
  "bench/peers",
  "gpu-check/checks/graph_decoding.py",
  "tests/vectors",
  "docs/gpu-check.md",
];

async function layOut(root: string): Promise<void> {
  await bundleInto(root);
  await copyPackages(root);
  const filter = (path: string): boolean => basename(path) !== "__pycache__";
  for (const path of COPIED) await cp(join(packageFolder, path), join(root, path), { recursive: true, filter });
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
