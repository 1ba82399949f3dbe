import { existsSync } from "node:fs";
// biome-ignore lint/style/noRestrictedImports: a starter recipe is in no run folder, and replaces no file.
import { mkdir, readFile, stat, writeFile } from "node:fs/promises";
import { dirname, isAbsolute, join, parse, relative } from "node:path";
import type { Command } from "commander";
import { Document, isNode, isScalar, type Node, parseDocument, visit } from "yaml";
import { contentsOf, documentsStarterFor } from "../../recipe/documents-starter.js";
import { asName } from "../../recipe/schema.js";
import { type Sources, type Starter, starterFor } from "../../recipe/starter.js";
import { codeOf, InputError, ifBadInput, ifMissing, messageOf } from "../../support/errors.js";
import { eventsOf, type Job, type JobOptions } from "../../support/job.js";
import { jsonText } from "../../support/json.js";
import { packageFolder } from "../../support/places.js";
import { shellWord } from "../../support/words.js";
import { splitTicker } from "../../tasks/filings/prices/vendor-names.js";
import { DEFAULT_RECIPE, indexOption, pricesOption, repeatable } from "../options.js";
import type { Shell } from "../shell.js";

const SCHEMA = join(packageFolder, "recipe.schema.json");
const PATH_KEYS = [
  ["data", "filings"],
  ["data", "prices"],
  ["data", "index"],
  ["documents", "files"],
  ["documents", "questions"],
];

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

/** `isChosen` says that the user called them documents. Otherwise filings are recognised, and get their own recipe. */
async function starterForFolder(files: string[], isChosen: boolean, job: Job): Promise<Starter> {
  const contents = await contentsOf(files, job);
  const words = files.map(shellWord).join(" ");
  if (contents === "chats")
    throw new InputError(`${words} holds chats, not documents. Name its files under a recipe's stages.`);
  if (contents === "filings") {
    if (!isChosen) return starterFor({ filings: files }, job);
    const message = `${words} holds filings. To have their companies and dates read, use --filings, and set data.target to recall.`;
    job.emit({ type: "warning", message });
  }
  return documentsStarterFor(files, job);
}

async function starterForFilings(paths: Paths, job: Job): Promise<Starter> {
  try {
    return await starterFor(paths, job);
  } catch (error) {
    ifBadInput(error);
    if ((await contentsOf(paths.filings ?? [], job).catch(ifBadInput)) !== "documents") throw error;
    throw new InputError(`${messageOf(error)}\nIf these are documents and not SEC filings, use --documents.`);
  }
}

async function fitted(
  file: string,
  starter: (job: Job) => Promise<Starter>,
  shell: Shell,
): Promise<{ document: Document; description: string }> {
  const { recipe, reasons, description } = await shell.follow(eventsOf(shell, starter));
  const document = new Document({ name: "", ...recipe });
  for (const key of PATH_KEYS.filter((key) => document.hasIn(key))) {
    const paths: string[] = [(document.getIn(key, true) as Node).toJSON()].flat();
    const rebased = paths.map((path) => relativeToRecipe(file, path));
    document.setIn(key, document.createNode(rebased.length > 1 ? rebased : rebased[0]));
  }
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
    .description("write a commented starter recipe, fitted to your documents or filings if you name them")
    .argument("[file]", "where to write it, or a folder of documents or filings", DEFAULT_RECIPE)
    .addOption(repeatable("--documents <path>", "dated Markdown, text, HTML, PDF or JSONL").conflicts("filings"))
    .addOption(repeatable("--filings <path>", "a file, a folder or a glob"))
    .addOption(pricesOption())
    .addOption(indexOption())
    .action(
      async (named: string, { signal: _, documents, ...paths }: Paths & { documents?: string[] } & JobOptions) => {
        const isFolder = !documents && !paths.filings && (await stat(named).catch(ifMissing))?.isDirectory();
        const file = isFolder ? DEFAULT_RECIPE : named;
        const existsError = new InputError(
          `${file} already exists. Name another file. If it holds your data, write --documents or --filings before it.`,
        );
        if (existsSync(file)) throw existsError;
        if (!paths.filings && (paths.prices || paths.index))
          throw new InputError("Name the filings too, with --filings.");
        const files = isFolder ? [named] : documents;
        const isFitted = Boolean(files || paths.filings);
        const starter = (job: Job) => (files ? starterForFolder(files, !isFolder, job) : starterForFilings(paths, job));
        const { document, description } = await (isFitted ? fitted(file, starter, shell) : quickstart());
        document.set("name", asName(parse(file).name));
        const text = file.endsWith(".json")
          ? jsonText({ $schema: SCHEMA, ...document.toJS() })
          : document.toString({ lineWidth: 0, flowCollectionPadding: !isFitted });
        await mkdir(dirname(file), { recursive: true });
        await writeFile(file, text, { flag: "wx" }).catch((error) => {
          throw codeOf(error) === "EEXIST" ? existsError : error;
        });
        const argument = file === DEFAULT_RECIPE ? "" : ` ${shellWord(file)}`;
        shell.print(
          `Wrote ${file}. ${description} To check it, and then to run it:\n  gainchain plan${argument} --row\n  gainchain run${argument}`,
        );
      },
    );
}
