// The digest of a user's module, which changes just when its files do.

import { realpath, stat } from "node:fs/promises";
import { dirname, relative, resolve } from "node:path";
import { isEmptyObject } from "es-toolkit";
import { InputError, ifMissing } from "../errors.js";
import { digest, type FileHashes, hashFile } from "../files/hash.js";
import type { Job } from "../job.js";
import type { Code, CodeHistory, CodeVersion } from "./code.js";
import { filesNamedBy } from "./imports.js";

export interface UserModule {
  path: string;
  /** Changes with the module and any local file that it imports. If it imports none, this is the hash of its file. */
  sha256: string;
}

export async function readCode(path: string): Promise<Code> {
  const former = await hashCode(path);
  if (!former) throw new InputError(`There is no file ${path}.`);
  const file = await realpath(path);
  const { imports, resources } = await filesNamedBy(file);
  const hashes: (string | undefined)[] = [];
  for (const imported of imports) hashes.push(await hashCode(imported));
  const source = imports.length > 0 ? digest([former, hashes]) : former;
  return { folder: dirname(file), source, former, entries: [file], imports, resources };
}

export function digestOfCode(code: Code, { codeHistory = new RunCodeHistory() }: Job): Promise<string> {
  return codeHistory.digestOf(code);
}

export async function findModule(path: string, job: Job): Promise<UserModule> {
  return { path, sha256: await digestOfCode(await readCode(path), job) };
}

/** Files that are written this close together were copied or checked out, and not edited. */
const COPYING_MS = 2000;

/** Undefined if the file is missing. */
function hashCode(file: string): Promise<string | undefined> {
  return hashFile(file, { signal: new AbortController().signal }).catch(ifMissing);
}

/** Leaves out files that are gone, since code that needs one fails by itself. */
async function hashesOf(folder: string, files: string[]): Promise<FileHashes> {
  const hashes: FileHashes = {};
  for (const path of files.map((file) => resolve(folder, file)).sort()) {
    const hash = await hashCode(path);
    if (hash) hashes[relative(folder, path)] = hash;
  }
  return hashes;
}

async function wasEditedAfter(time: number, { entries, imports, resources }: Code): Promise<boolean> {
  const timesOf = (files: string[]) => Promise.all(files.map(async (file) => (await stat(file)).mtimeMs));
  const times = await timesOf([...imports, ...resources]);
  const oldest = Math.min(...times, ...(await timesOf(entries)));
  return Math.max(...times) > Math.max(time, oldest + COPYING_MS);
}

/** Decides whether a run has seen this code before. */
export class RunCodeHistory implements CodeHistory {
  save: CodeHistory["save"];

  constructor(
    readonly versions: CodeVersion[] = [],
    /** By digest, when the stored run used the code. */
    private readonly usedAt = new Map<string, number>(),
  ) {}

  async digestOf(code: Code): Promise<string> {
    const { folder, source, former } = code;
    const known = this.versions.filter((version) => version.source === source);
    const usedBefore = known.flatMap((version) => Object.keys(version.watched));
    const watched = await hashesOf(folder, [...code.resources, ...usedBefore]);
    const current = known.findLast((version) =>
      Object.entries(version.watched).every(([file, hash]) => (watched[file] ?? hash) === hash),
    );
    if (current) return current.sha256;

    // An earlier release kept no hashes of imports, so only their times can show an edit.
    const usedAt = this.versions.some(({ sha256 }) => sha256 === former) ? undefined : this.usedAt.get(former);
    const isAsUsed = usedAt !== undefined && known.length === 0 && !(await wasEditedAfter(usedAt, code));
    const isSourceTaken = known.length > 0 || (usedAt !== undefined && source === former);
    const sha256 = isAsUsed ? former : isSourceTaken ? digest([source, watched]) : source;
    if (sha256 !== source || !isEmptyObject(watched)) {
      this.versions.push({ source, sha256, watched });
      await this.save?.();
    }
    return sha256;
  }

  async watch(sha256: string, folder: string, files: string[]): Promise<void> {
    if (files.length === 0) return;
    const hashes = await hashesOf(folder, files);
    const version = this.versions.findLast((known) => known.sha256 === sha256);
    if (version) version.watched = { ...hashes, ...version.watched };
    else this.versions.push({ source: sha256, sha256, watched: hashes });
    await this.save?.();
  }
}
