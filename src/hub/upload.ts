import { once } from "node:events";
import { stat } from "node:fs/promises";
import { pathToFileURL } from "node:url";
import { sum } from "es-toolkit";
import {
  ADAPTER_WEIGHTS_FILE,
  BASE_FILE,
  COMPANION_FILES,
  isNamedTemplate,
  USAGE_FILE,
  WEIGHTS_INDEX_FILE,
} from "../engines/checkpoint/files.js";
import { ADAPTER_CONFIG_FILE } from "../engines/checkpoint/peft-config.js";
import { KEPT_STATE_FILES } from "../engines/checkpoint/state-files.js";
import { InputError } from "../support/errors.js";
import { type Job, meter } from "../support/job.js";
import { askHub, type Connection, hubLibrary } from "./client.js";
import { offlineVariable } from "./environment.js";
import { CONFLICT, HubRefusal } from "./refusal.js";

/** An earlier upload's file that would be loaded with the new ones, or in their place. */
function isCheckpointFile(path: string): boolean {
  const ofAdapter = [ADAPTER_CONFIG_FILE, ADAPTER_WEIGHTS_FILE, BASE_FILE];
  const named = [WEIGHTS_INDEX_FILE, USAGE_FILE, ...ofAdapter, ...COMPANION_FILES, ...KEPT_STATE_FILES];
  return named.includes(path) || isNamedTemplate(path) || /^model[^/]*\.safetensors$/.test(path);
}

/** Returns whether the repository is private. It looks first: a token may write to one that it couldn't create. */
async function findOrCreate(name: string, mayBePublic: boolean, connection: Connection): Promise<boolean> {
  const hub = await hubLibrary();
  const find = (): Promise<{ private: boolean }> => hub.modelInfo({ ...connection, name });
  const existing = await find().catch((error) => {
    if (!(error instanceof HubRefusal)) throw error;
  });
  if (existing) return existing.private;
  const visibility = mayBePublic ? "public" : "private";
  // The library would send "Bearer undefined", and hubFetch would then not add the token.
  const fetch: Connection["fetch"] = (url, init) =>
    connection.fetch(url, { ...init, headers: { "content-type": "application/json" } });
  await hub
    .createRepo({ ...connection, fetch, accessToken: "", repo: { type: "model", name }, visibility })
    .catch((error) => {
      if (!(error instanceof HubRefusal && error.status === CONFLICT)) throw error;
    });
  return (await find()).private;
}

/** Each file is a text, or a path to read. Makes the repository if need be, and never changes who can see one. */
export async function upload(
  name: string,
  files: Record<string, string | { path: string }>,
  mayBePublic: boolean,
  job: Job,
): Promise<{ url: string; isPrivate: boolean }> {
  const offline = offlineVariable();
  if (offline) throw new InputError(`${offline} is set, so nothing can be uploaded. Unset it.`);
  const hub = await hubLibrary();
  const repo = { type: "model", name } as const;
  const options = { purpose: "upload" } as const;

  const isPrivate = await askHub(name, job, (connection) => findOrCreate(name, mayBePublic, connection), options);
  if (!isPrivate && !mayBePublic)
    throw new InputError(`${name} exists and is public. Nothing was uploaded. Add --public, or choose another name.`);

  const added = await Promise.all(
    Object.entries(files).map(async ([path, source]) => ({
      operation: "addOrUpdate" as const,
      path,
      // Node's Blob of a file reports its size modulo 4 GiB. Given a URL, the library makes a correct Blob.
      content: typeof source === "string" ? new Blob([source]) : pathToFileURL(source.path),
      size: typeof source === "string" ? Buffer.byteLength(source) : (await stat(source.path)).size,
    })),
  );
  const sizes = new Map(added.map(({ path, size }) => [path, size]));
  const report = meter(job, `Uploading to ${name}`, "bytes", sum([...sizes.values()]));
  // The Hub keeps each large file that has arrived, so a further try sends only the others.
  const arrived = new Set<string>();

  async function commit(connection: Connection): Promise<string> {
    const stale: { operation: "delete"; path: string }[] = [];
    for await (const { path } of hub.listFiles({ ...connection, repo, recursive: true })) {
      if (isCheckpointFile(path) && !sizes.has(path)) stale.push({ operation: "delete", path });
    }
    const sent = new Map<string, number>();
    for await (const event of hub.commitIter({
      ...connection,
      repo,
      title: "Upload a checkpoint with gainchain",
      operations: [...stale, ...added],
      abortSignal: connection.signal,
    })) {
      // Leaving the loop would leave the error that the library is about to throw unhandled.
      if (connection.signal.aborted) continue;
      connection.progressed();
      if (event.event !== "fileProgress" || event.state !== "uploading") continue;
      if (event.progress === 1 && !arrived.has(event.path)) {
        arrived.add(event.path);
        connection.resetRetries();
      }
      sent.set(event.path, event.progress * (sizes.get(event.path) ?? 0));
      report(sum([...sent.values()]));
    }
    report(sum([...sizes.values()]));
    return `${connection.hubUrl}/${name}`;
  }

  // The library can lose an error that comes just after one of its events, and then never ends.
  const aborted = ({ signal }: Connection): Promise<never> =>
    once(signal, "abort").then(() => Promise.reject(signal.reason));
  const url = await askHub(name, job, (connection) => Promise.race([commit(connection), aborted(connection)]), options);
  return { url, isPrivate };
}
