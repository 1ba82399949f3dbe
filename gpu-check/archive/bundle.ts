// Our code and its JavaScript dependencies, as a few files that need no node_modules.
import { readFile } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { build } from "esbuild";
import { glob } from "tinyglobby";
import { packageFolder } from "../../src/support/places.js";
import { UNBUNDLED } from "./packages.js";

const PROGRAMS = {
  main: "src/cli/main.ts",
  "gpu-check": "gpu-check/runner/main.ts",
  "one-part": "gpu-check/runner/one-part.ts",
};
/** Bundled CommonJS packages still call `require` for Node's own modules. */
const REQUIRE = `import { createRequire as requireFor } from "node:module"; const require = requireFor(import.meta.url);`;

/** Modules that others name by a URL beside their own, as workers are named. A bundler can't follow those. */
async function workers(): Promise<Record<string, string>> {
  const found: Record<string, string> = {};
  for (const file of await glob("src/**/*.ts", { cwd: packageFolder, absolute: true })) {
    const named = (await readFile(file, "utf8")).matchAll(/new URL\("\.\/([\w-]+)\.js", import\.meta\.url\)/g);
    for (const [, name = ""] of named) {
      if (name in found || name in PROGRAMS) throw new Error(`${basename(file)} names a second ${name}.js.`);
      found[name] = join(dirname(file), `${name}.ts`);
    }
  }
  return found;
}

/**
 * Every file goes into dist/cli. Two folders down, `packageFolder` is the archive's root; each worker lies beside the
 * code that names it; and `readerVersion`, which hashes the folder above its own, covers the readers wherever they were bundled.
 */
export async function bundleInto(root: string): Promise<void> {
  await build({
    absWorkingDir: packageFolder,
    entryPoints: { ...PROGRAMS, ...(await workers()) },
    outdir: join(root, "dist", "cli"),
    bundle: true,
    // So that what is imported on use, such as vega, still is.
    splitting: true,
    format: "esm",
    platform: "node",
    target: "node20",
    // Vega draws without canvas, which it only tries to import.
    external: [...UNBUNDLED, "canvas"],
    banner: { js: REQUIRE },
    logLevel: "warning",
  });
}
