// Rewrites the committed files that are made from the source. With --check, fails if one is out of date.
import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { recipeJsonSchema } from "../src/recipe/schema.js";
import { jsonLinesText, jsonText } from "../src/support/json.js";
import { packageFolder } from "../src/support/places.js";
import { importRules } from "./import-rules.js";
import { settingsReference } from "./settings-reference.js";
import { syntheticFilings } from "./synthetic-filings.js";
import { syntheticStreams } from "./synthetic-streams.js";

const files = {
  "recipe.schema.json": jsonText(recipeJsonSchema()),
  ".ci/import-rules.json": jsonText(importRules()),
  "docs/settings.md": settingsReference(),
  "jsonl/synthetic.jsonl": jsonLinesText(syntheticFilings()),
  ...Object.fromEntries(syntheticStreams().map(([name, rows]) => [`recipes/data/${name}.jsonl`, jsonLinesText(rows)])),
};

for (const [name, content] of Object.entries(files)) {
  const path = join(packageFolder, name);
  if (!process.argv.includes("--check")) await writeFile(path, content);
  else if ((await readFile(path, "utf8")) !== content) {
    console.error(`${name} is out of date. Run "npm run generate".`);
    process.exitCode = 1;
  }
}
