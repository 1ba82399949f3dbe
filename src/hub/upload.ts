import { openAsBlob } from "node:fs";
import { sum } from "es-toolkit";
import { COMPANION_FILES, isNamedTemplate, USAGE_FILE, WEIGHTS_INDEX_FILE } from "../engines/checkpoint-files.js";
import { InputError } from "../support/errors.js";
import { type Job, meter } from "../support/job.js";
import { askHub, type Connection, isOffline } from "./client.js";

const CONFLICT = 409;

/** An earlier upload's file that would be loaded with the new ones, or in their place. */
function isCheckpointFile(path: string): boolean {
  if (isNamedTemplate(path)) return true;
  return /^model[^/]*\.safetensors$/.test(path) || [WEIGHTS_INDEX_FILE, USAGE_FILE, ...COMPANION_FILES].includes(path);
}

/** Each file is a text, or a path to read. Makes the repository if need be, and never changes who can see one. */
export async function upload(
  name: string,
  files: Record<string, string | { path: string }>,
  mayBePublic: boolean,
  job: Job,
): Promise<{ url: string; isPrivate: boolean }> {
  if (isOffline()) throw new InputError("HF_HUB_OFFLINE is set, so nothing can be uploaded. Unset it.");
  const hub = await import("@huggingface/hub");
  const repo = { type: "model", name } as const;
  const withToken = <Result>(
    request: (connection: Connection & { accessToken: string }) => Promise<Result>,
  ): Promise<Result> =>
    askHub(name, job, async ({ accessToken, ...connection }) => {
      if (!accessToken) throw new InputError("Uploading needs a token with write access. Put it in HF_TOKEN.");
      return request({ ...connection, accessToken });
    });

  await withToken((connection) =>
    hub.createRepo({ ...connection, repo, visibility: mayBePublic ? "public" : "private" }).catch((error) => {
      if (error?.statusCode !== CONFLICT) throw error;
    }),
  );
  const { private: isPrivate } = await withToken((connection) => hub.modelInfo({ ...connection, name }));
  if (!isPrivate && !mayBePublic)
    throw new InputError(`${name} exists and is public. Nothing was uploaded. Add --public, or choose another name.`);

  const added = await Promise.all(
    Object.entries(files).map(async ([path, own]) => ({
      operation: "addOrUpdate" as const,
      path,
      content: typeof own === "string" ? new Blob([own]) : await openAsBlob(own.path),
    })),
  );
  const sizes = new Map(added.map(({ path, content }) => [path, content.size]));
  const report = meter(job, `Uploading to ${name}`, "bytes", sum([...sizes.values()]));
  return withToken(async (connection) => {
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
    })) {
      if (event.event !== "fileProgress" || event.state !== "uploading") continue;
      sent.set(event.path, event.progress * (sizes.get(event.path) ?? 0));
      report(sum([...sent.values()]));
    }
    report(sum([...sizes.values()]));
    return { url: `${connection.hubUrl}/${name}`, isPrivate };
  });
}
