// biome-ignore lint/style/noRestrictedImports: a starter recipe is in no run folder, and replaces no file.
import { mkdir, readFile, writeFile } from "node:fs/promises";
import { dirname, join, parse } from "node:path";
import type { Command } from "commander";
import { parseDocument } from "yaml";
import { asName } from "../recipe/schema.js";
import { codeOf, InputError } from "../support/errors.js";
import { jsonText } from "../support/json.js";
import { packageFolder } from "../support/places.js";
import { DEFAULT_RECIPE } from "./options.js";
import type { Shell } from "./shell.js";

/** The quickstart, with its paths pointing back at this installation. */
async function starter(file: string): Promise<string> {
  const schema = join(packageFolder, "recipe.schema.json");
  const quickstart = await readFile(join(packageFolder, "recipes", "quickstart.yaml"), "utf8");
  const recipe = parseDocument(quickstart.replace("../recipe.schema.json", () => schema));
  recipe.set("name", asName(parse(file).name));
  recipe.setIn(["data", "filings"], join(packageFolder, "jsonl", "synthetic.jsonl"));
  return file.endsWith(".json") ? jsonText({ $schema: schema, ...recipe.toJS() }) : recipe.toString({ lineWidth: 0 });
}

export function addInit(program: Command, shell: Shell): void {
  program
    .command("init")
    .description("write a commented starter recipe")
    .argument("[file]", "where to write it", DEFAULT_RECIPE)
    .action(async (file: string) => {
      await mkdir(dirname(file), { recursive: true });
      await writeFile(file, await starter(file), { flag: "wx" }).catch((error) => {
        throw codeOf(error) === "EEXIST" ? new InputError(`${file} already exists. Name another file.`) : error;
      });
      shell.print(`Wrote ${file}. It runs as it is, on synthetic filings: check it with "plan", start it with "run".`);
    });
}
