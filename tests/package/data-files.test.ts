import { readFile } from "node:fs/promises";
import { glob } from "tinyglobby";
import { expect, test } from "vitest";
import { copiedFiles } from "../../gpu-check/archive/write.js";
import { packageFolder } from "../../src/support/places.js";

test("the GPU check's archive has every data file that the code reads from the package", async () => {
  const sources = await glob(["src", "gpu-check/{checks,parts}"], { cwd: packageFolder, absolute: true });
  const code = (await Promise.all(sources.map((file) => readFile(file, "utf8")))).join("\n");
  const needed = [...code.matchAll(/join\(packageFolder, ((?:"[^"]+"(?:, )?)+)\)/g)]
    .map(([, parts]) => JSON.parse(`[${parts}]`).join("/"))
    .filter((path) => !path.startsWith("dist"));
  expect(needed).toContain("recipes/data/general.jsonl");

  const copied = await copiedFiles();
  const missing = needed.filter((path) => !copied.some((file) => file === path || file.startsWith(`${path}/`)));
  expect(missing).toEqual([]);
});
