import { createHash } from "node:crypto";
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { onTestFinished, vi } from "vitest";
import { scratch } from "./files.js";

export const filesIn = (folder) =>
  Object.fromEntries(readdirSync(folder).map((name) => [name, readFileSync(join(folder, name))]));

function listed(path, bytes) {
  const oid = createHash("sha1").update(`blob ${bytes.length}\0`).update(bytes).digest("hex");
  const lfs = /\.(safetensors|jsonl|parquet)$/.test(path) && { oid: createHash("sha256").update(bytes).digest("hex") };
  return { type: "file", path, size: bytes.length, oid, ...(lfs && { lfs }) };
}

/** The Hub's read API for one repository, on loopback, with the environment pointed at it and at empty caches. */
export async function mockHub(name, files) {
  const hub = {
    main: "a".repeat(40),
    commits: { ["a".repeat(40)]: files },
    home: scratch(),
    token: undefined,
    requests: [],
    downloads: () => hub.requests.flatMap(({ url }) => url.match(/resolve\/\w+\/(.*)/)?.[1] ?? []),
    /** May answer a download itself, and then returns true. */
    intercept: (_path, _bytes, _response) => false,
  };
  const server = createServer((request, response) => {
    const url = decodeURIComponent(new URL(request.url, "http://hub").pathname);
    hub.requests.push({ url, range: request.headers.range });
    const reply = (status, body) =>
      response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
    if (hub.token && request.headers.authorization !== `Bearer ${hub.token}`) return reply(401, { error: "no token" });
    const [, action, revision, path] = url.match(new RegExp(`/${name}/(revision|tree|resolve)/([^/]+)/?(.*)`)) ?? [];
    const commit = revision === "main" ? hub.main : revision;
    const content = hub.commits[commit];
    if (!content) return reply(404, { error: "not found" });
    if (action === "revision") return reply(200, { id: name, sha: commit });
    if (action === "tree")
      return reply(
        200,
        Object.entries(content).map(([file, bytes]) => listed(file, Buffer.from(bytes))),
      );
    const bytes = Buffer.from(content[path]);
    if (hub.intercept(path, bytes, response)) return;
    const start = Number(request.headers.range?.match(/\d+/)[0] ?? 0);
    response.writeHead(start ? 206 : 200).end(bytes.subarray(start));
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  const close = () => {
    server.close();
    server.closeAllConnections();
  };
  onTestFinished(close);
  vi.stubEnv("HF_ENDPOINT", `http://127.0.0.1:${server.address().port}`);
  vi.stubEnv("HF_HOME", hub.home);
  vi.stubEnv("GAINCHAIN_CACHE", scratch());
  for (const unset of ["HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_TOKEN", "HF_HUB_OFFLINE"]) vi.stubEnv(unset, "");
  return Object.assign(hub, { close });
}
