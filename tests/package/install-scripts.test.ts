import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { packageFolder } from "../../src/support/places.js";
import { json } from "../helpers/files.js";

// onnxruntime-node's install script downloads from outside the registry, and fails the install where it can't.
test("npm ci runs no script that needs more than a registry, and no .npmrc makes npm warn", () => {
  expect(json(packageFolder, "package.json").allowScripts).toEqual({ esbuild: true, "onnxruntime-node": false });
  // npm 10 has no allowScripts, but runs a script only where the lock file marks one. If an update puts its mark
  // back, delete that line again.
  const marked = Object.entries(json(packageFolder, "package-lock.json").packages).filter(
    ([, { hasInstallScript, os }]) => hasInstallScript && (!os || os.includes("linux")),
  );
  expect(marked.map(([path]) => path)).toEqual(["node_modules/esbuild"]);
  expect(existsSync(join(packageFolder, ".npmrc"))).toBe(false);
});
