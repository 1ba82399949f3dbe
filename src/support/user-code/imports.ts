// Finds the local files that a module's source names. Imports with computed names are seen at run time, by serve.ts.
import { realpathSync, statSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { createRequire, isBuiltin } from "node:module";
import { dirname, join, relative, resolve, sep } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { attempt, uniq } from "es-toolkit";
import { packageFolder } from "../places.js";

const COMMENT = /\/\/.*|\/\*[\s\S]*?\*\//;
const STRING = /"[^"\\\n]*(?:\\.[^"\\\n]*)*"|'[^'\\\n]*(?:\\.[^'\\\n]*)*'|`[^`\\]*(?:\\[\s\S][^`\\]*)*`/;
const IMPORTING = /\b(?:from|import|(?:import|require)\s*\()\s*/;
/** Comments and other strings are matched too, so that nothing within them is taken for an import. */
const TOKEN = new RegExp(`${COMMENT.source}|(${IMPORTING.source})?(${STRING.source})`, "g");
const SOURCE_FILE = /\.[cm]?[jt]sx?$/;
const STARTS_PROGRAMS = /child_process|worker_threads|execa/;
const READING = /\b(readFile|createReadStream).*/g;
const WRITING = /\b(writeFile|appendFile|createWriteStream).*/g;
const FILE_NAME = /(?<![\w./-])[\w./-]+\.\w+/g;
const PROGRAM_FILE = /\.(py|sh|rb|pl|jl|R|[cm]?[jt]s)$/;
const DATA_FILE = /\.(jsonl?|ya?ml|toml|[ct]sv|txt|md)$/;

/** Installed packages and gainchain itself are not part of a user's code. Both paths are real. */
export function isLocal(file: string, folder: string): boolean {
  return (
    !relative(folder, file).split(sep).includes("node_modules") && !file.startsWith(join(packageFolder, "dist", sep))
  );
}

function realFile(locate: () => string): string | undefined {
  const [, file] = attempt(() => realpathSync(locate()));
  return file && statSync(file).isFile() ? file : undefined;
}

function resolveImport(specifier: string, importer: string): string | undefined {
  if (isBuiltin(specifier)) return undefined;
  const asUrl = (): string => fileURLToPath(new URL(specifier, pathToFileURL(importer)));
  const isPath = /^(\.{0,2}\/|file:)/.test(specifier);
  return (
    (isPath ? realFile(asUrl) : undefined) ??
    realFile(() => createRequire(importer).resolve(specifier)) ??
    // TypeScript names a file by what it compiles to.
    (isPath ? realFile(() => asUrl().replace(/(?:\.([cm]?)js)?$/, ".$1ts")) : undefined)
  );
}

interface Mention {
  name: string;
  folder: string;
}

/** The scripts that the code starts and the data that it reads. What it writes, such as a cache, is its output. */
function resourcesAmong(mentions: Mention[], sources: string): string[] {
  const writing = sources.match(WRITING)?.join();
  const reading = sources.match(READING)?.join();
  const startsPrograms = STARTS_PROGRAMS.test(sources);
  function isInput({ name }: Mention): boolean {
    if (writing?.includes(name)) return false;
    if (PROGRAM_FILE.test(name)) return startsPrograms;
    // Where the code writes at all, a name that it keeps in a variable may be that of its output.
    return DATA_FILE.test(name) && reading !== undefined && (writing === undefined || reading.includes(name));
  }
  return mentions
    .filter(isInput)
    .flatMap(({ name, folder }) => realFile(() => resolve(folder, name)) ?? realFile(() => resolve(name)) ?? []);
}

/** Real paths in the order of first mention, which doesn't depend on where the files lie. */
export async function filesNamedBy(module: string): Promise<Record<"imports" | "resources", string[]>> {
  const files = new Set([module]);
  const mentions: Mention[] = [];
  let sources = "";
  for (const file of files) {
    if (file !== module && !SOURCE_FILE.test(file)) continue;
    const source = await readFile(file, "utf8");
    sources += `${source}\n`;
    for (const [, importing, quoted = ""] of source.matchAll(TOKEN)) {
      const imported = importing && resolveImport(quoted.slice(1, -1), file);
      if (imported && isLocal(imported, dirname(module))) files.add(imported);
      if (!importing) for (const [name] of quoted.matchAll(FILE_NAME)) mentions.push({ name, folder: dirname(file) });
    }
  }
  const isResource = (file: string): boolean => !files.has(file) && isLocal(file, dirname(module));
  return { imports: [...files].slice(1), resources: uniq(resourcesAmong(mentions, sources)).filter(isResource) };
}
