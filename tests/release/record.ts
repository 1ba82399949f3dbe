// Writes the records of this folder with a built checkout of the release.
import { writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { scratch } from "../helpers/files.js";
import { mockEndpoint } from "../helpers/mock-endpoint.js";
import { pack } from "./archive.js";
import { recipeFile, reflection, resultsOf, STOPPED_AFTER, STORED, seededRecipes, writeInputs } from "./chains.js";
import { recordingSamples } from "./near-ties.js";
import { surfaceOf } from "./surface.js";

const checkout = resolve(process.argv[2]);
const { resultOf, run } = await import(pathToFileURL(join(checkout, "dist/index.js")).href);
const { openEngine } = await import(pathToFileURL(join(checkout, "dist/engines/open.js")).href);
const here = (name) => join(import.meta.dirname, name);

const stored = scratch();
writeInputs(stored);
for (const [name, recipe] of Object.entries(STORED)) {
  for await (const event of run(recipeFile(stored, name, recipe), { out: join(stored, name) })) {
    if (name === "stopped" && event.type === "step" && event.step === STOPPED_AFTER) break;
  }
}
await pack(stored, "runs.tar.br");

const [root, seeded, endings] = [scratch(), {}, []];
const samples = {};
writeInputs(root);
const { endpoint } = await mockEndpoint(reflection, (end) => endings.push(end));
for (const [name, recipe] of Object.entries(seededRecipes(endpoint))) {
  samples[name] = {};
  const opening = async (...given) => recordingSamples(await openEngine(...given), samples[name]);
  await resultOf(run(recipeFile(root, name, recipe), { out: join(root, name), openEngine: opening }));
  seeded[name] = resultsOf(join(root, name));
}
for (const end of endings) end();
writeFileSync(here("seeded.json"), JSON.stringify(seeded));
writeFileSync(here("samples.json"), JSON.stringify(samples));
writeFileSync(here("surface.json"), JSON.stringify(await surfaceOf(checkout), null, 1));
