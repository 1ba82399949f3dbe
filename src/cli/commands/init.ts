import { existsSync } from "node:fs";
// biome-ignore lint/style/noRestrictedImports: a starter recipe is in no run folder, and replaces no file.
import { mkdir, readFile, writeFile } from "node:fs/promises";
import { dirname, isAbsolute, join, parse, relative } from "node:path";
import type { Command } from "commander";
import { mapValues } from "es-toolkit";
import { Document, isNode, isScalar, parseDocument, visit } from "yaml";
import { asName } from "../../recipe/schema.js";
import { type Sources, starterFor } from "../../recipe/starter.js";
import { codeOf, InputError } from "../../support/errors.js";
import { eventsOf, type JobOptions } from "../../support/job.js";
import { jsonText } from "../../support/json.js";
import { packageFolder } from "../../support/places.js";
import { shellWord } from "../../support/words.js";
import { splitTicker } from "../../tasks/filings/prices/vendor-names.js";
import { DEFAULT_RECIPE, indexOption, pricesOption, repeatable } from "../options.js";
import type { Shell } from "../shell.js";

const SCHEMA = join(packageFolder, "recipe.schema.json");

type Paths = Partial<Record<keyof Sources, string[]>>;

/** The quickstart, with its paths pointing back at this installation. */
async function quickstart(): Promise<{ document: Document; description: string }> {
  const text = await readFile(join(packageFolder, "recipes", "quickstart.yaml"), "utf8");
  const document = parseDocument(text.replace("../recipe.schema.json", () => SCHEMA));
  document.setIn(["data", "filings"], join(packageFolder, "jsonl", "synthetic.jsonl"));
  return { document, description: "It runs as it is, on synthetic filings." };
}

/** A recipe's paths are relative to its folder. */
function relativeToRecipe(file: string, userPath: string): string {
  if (isAbsolute(userPath) || /^(hf:|~)/.test(userPath)) return userPath;
  const { ticker, path } = existsSync(userPath) ? { ticker: undefined, path: userPath } : splitTicker(userPath);
  const near = isAbsolute(path) ? path : relative(dirname(file), path) || ".";
  return ticker ? `${ticker}=${near}` : near;
}

async function fitted(file: string, paths: Paths, shell: Shell): Promise<{ document: Document; description: string }> {
  const { recipe, reasons, description } = await shell.follow(eventsOf(shell, (job) => starterFor(paths, job)));
  const near = mapValues(paths as Record<string, string[]>, (list) => {
    const rebased = list.map((path) => relativeToRecipe(file, path));
    return rebased.length > 1 ? rebased : rebased[0];
  });
  const document = new Document({ name: "", ...recipe, data: { ...recipe.data, ...near } });
  document.commentBefore = ` yaml-language-server: $schema=${SCHEMA}`;
  visit(document, {
    Seq(_, list) {
      list.flow = list.items.every(isScalar);
    },
  });
  for (const [key, reason] of Object.entries(reasons)) {
    const node = document.getIn(key.split("."), true);
    if (isNode(node)) node.comment = ` ${reason}`;
  }
  return { document, description };
}

export function defineInit(command: Command, shell: Shell): void {
  command
    .description("write a commented starter recipe, fitted to your filings if you name them")
    .argument("[file]", "where to write it", DEFAULT_RECIPE)
    .addOption(repeatable("--filings <path>", "a file, a folder or a glob"))
    .addOption(pricesOption())
    .addOption(indexOption())
    .action(async (file: string, { signal: _, ...paths }: Paths & JobOptions) => {
      const existsError = new InputError(
        `${file} already exists. Name another file. If it holds filings, write --filings before it.`,
      );
      if (existsSync(file)) throw existsError;
      if (!paths.filings && (paths.prices || paths.index))
        throw new InputError("Name the filings too, with --filings.");
      const { document, description } = await (paths.filings ? fitted(file, paths, shell) : quickstart());
      document.set("name", asName(parse(file).name));
      const text = file.endsWith(".json")
        ? jsonText({ $schema: SCHEMA, ...document.toJS() })
        : document.toString({ lineWidth: 0, flowCollectionPadding: !paths.filings });
      await mkdir(dirname(file), { recursive: true });
      await writeFile(file, text, { flag: "wx" }).catch((error) => {
        throw codeOf(error) === "EEXIST" ? existsError : error;
      });
      const argument = file === DEFAULT_RECIPE ? "" : ` ${shellWord(file)}`;
      shell.print(
        `Wrote ${file}. ${description} To check it, and then to run it:\n  gainchain plan${argument} --row\n  gainchain run${argument}`,
      );
    });
}
