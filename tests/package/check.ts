// npm run test:package: installs the package as a user would, outside the checkout, and runs its starter recipe.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { execa } from "execa";
import { packageFolder } from "../../src/support/places.js";
import { withScratchFolder } from "../../src/support/scratch.js";

const SMALL = ["data.train=4", "data.eval=2", "evaluate.periods=[2024]", "phases.*.epochs=1", "checkpoints.keep=1"];
const CONSUMER = `
import { type OwnMethod, plan, resultOf, weighted } from "gainchain";
export const method: OwnMethod = { step: ({ batch }) => ({ rows: weighted(batch.flatMap(({ rows }) => rows)) }) };
export const phases: number = (await resultOf(plan("recipe.yaml"))).phases.length;
// @ts-expect-error: this fails only if the types are there.
plan(7);
`;

async function tryOut(source, folder) {
  await mkdir(folder);
  const inside = execa({ cwd: folder, stderr: "inherit", preferLocal: true });
  await writeFile(join(folder, "package.json"), '{ "type": "module" }');
  // As docs/commands.md has it: npm 12 refuses a git URL otherwise.
  const flags = source.startsWith("git+") ? ["--allow-git=root"] : [];
  await inside`npm install --no-audit --no-fund ${flags} ${source}`;
  for (const name of ["onnxruntime-node", "@tensorflow"]) assert(!existsSync(join(folder, "node_modules", name)), name);
  await inside`gainchain init`;
  const { stdout } = await inside`gainchain run ${SMALL.flatMap((change) => ["--set", change])}`;
  assert.match(stdout, /2023-lora +2024 +future/);
  assert(existsSync(join(folder, "checkpoints/recipe/report.html")));
  await inside`gainchain plan node_modules/gainchain/recipes/changing-facts.yaml`;
  await inside`node -e ${'require("gainchain/recipe.schema.json")'}`;
  await writeFile(join(folder, "consumer.ts"), CONSUMER);
  const types = join(packageFolder, "node_modules", "@types");
  await execa({
    cwd: folder,
  })`${join(packageFolder, "node_modules/.bin/tsc")} consumer.ts --noEmit --strict --skipLibCheck --module nodenext --types node --typeRoots ${types}`;
  console.log(`Installed from ${source}, and ran.`);
}

await withScratchFolder(async (scratch) => {
  const { stdout } = await execa({ cwd: packageFolder })`npm pack --pack-destination ${scratch}`;
  await tryOut(join(scratch, stdout.split("\n").at(-1)), join(scratch, "from-tarball"));
  // That takes what is committed.
  if (process.argv.includes("--git")) await tryOut(`git+${pathToFileURL(packageFolder)}`, join(scratch, "from-git"));
});
