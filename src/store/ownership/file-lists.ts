// Where a ledger keeps its entries. Each phase of a run has its own list, so that a change costs the same in any phase.

import { readdir, readFile } from "node:fs/promises";
import { dirname, join, relative, sep } from "node:path";
import { groupBy, uniq } from "es-toolkit";
import pLimit from "p-limit";
import { z } from "zod";
import { codeOf, ifMissing } from "../../support/errors.js";
import { ASIDE_SUFFIX, remove, removeHalfWritten, removeIfEmpty, writeDurably } from "../../support/files/durable.js";
import { jsonText } from "../../support/json.js";
import { type OutputKind, recogniseFiles } from "./recognise.js";

export const LEDGER_FOLDER = ".gainchain";

const entries = z.array(z.string().refine((file) => !file.split(sep).includes("..")));

export class FileLists {
  readonly main: string;
  private readonly phaseLists: string;
  private readonly serialised = pLimit(1);

  constructor(
    private readonly root: string,
    private readonly kind: OutputKind,
  ) {
    this.main = join(root, LEDGER_FOLDER, `${kind}-files.json`);
    this.phaseLists = join(root, LEDGER_FOLDER, `${kind}-phases`);
  }

  /** The listed files at or under `path`. */
  async under(path: string): Promise<string[]> {
    const prefix = relative(this.root, path);
    const spansPhases = prefix === "" || prefix === "phases";
    const lists = spansPhases ? await this.listsOfPhases() : [this.listOf(prefix)];
    const files = await this.read([this.main, ...lists]);
    return files
      .filter((file) => prefix === "" || file === prefix || file.startsWith(prefix + sep))
      .map((file) => join(this.root, file));
  }

  /** Changes are serialised, since a training state is saved in the background. */
  change(action: "add" | "delete", paths: string[]): Promise<void> {
    return this.serialised(async () => {
      const named = paths.map((path) => relative(this.root, path));
      // The main list holds phases' files too where an earlier release wrote it, or where it was lost.
      const affected = [...named, ...(await this.read([this.main]))];
      const lists = uniq(affected.map((file) => this.listOf(file))).filter((list) => list !== this.main);
      const files = new Set(await this.read([this.main, ...lists]));
      for (const file of named) files[action](file);
      const byList = groupBy([...files].sort(), (file) => this.listOf(file));
      // The main list last, so that an entry which leaves it is already in another.
      for (const list of [...lists, this.main]) await this.write(list, byList[list] ?? []);
    });
  }

  async removeHalfWritten(): Promise<void> {
    await remove(this.main + ASIDE_SUFFIX);
    await removeHalfWritten(this.phaseLists);
  }

  private listOf(file: string): string {
    if (this.kind !== "run" || !file.startsWith(`phases${sep}`)) return this.main;
    return join(this.phaseLists, `${file.split(sep)[1]}.json`);
  }

  private async listsOfPhases(): Promise<string[]> {
    const names = (await readdir(this.phaseLists).catch(ifMissing)) ?? [];
    return names.filter((name) => name.endsWith(".json")).map((name) => join(this.phaseLists, name));
  }

  /** If the main list is lost, or any list is damaged, the folder's files are recognised by their content. */
  private async read(lists: string[]): Promise<string[]> {
    const files: string[][] = [];
    for (const list of uniq(lists)) {
      try {
        files.push(entries.parse(JSON.parse(await readFile(list, "utf8"))));
      } catch (error) {
        if (list !== this.main && codeOf(error) === "ENOENT") continue;
        const recognised = await recogniseFiles(this.root, this.kind);
        files.push(recognised.filter((file) => list === this.main || this.listOf(file) === list));
      }
    }
    return uniq(files.flat());
  }

  private async write(list: string, files: string[]): Promise<void> {
    if (files.length === 0) {
      await remove(list);
      await removeIfEmpty(dirname(list));
      return;
    }
    const text = jsonText(files);
    if (text !== (await readFile(list, "utf8").catch(ifMissing))) await writeDurably(list, text);
  }
}
