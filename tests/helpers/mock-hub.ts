import { createHash } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { vi } from "vitest";
import { scratch } from "./files.js";
import { clearNetworkVariables, sendJson, serve } from "./mock-server.js";

const PAGE = 5;

export const filesIn = (folder) =>
  Object.fromEntries(readdirSync(folder).map((name) => [name, readFileSync(join(folder, name))]));

const isInLfs = (path) => /\.(safetensors|jsonl|parquet)$/.test(path);

function listed(path, bytes, algorithm, isMasked) {
  const oid = createHash(algorithm).update(`blob ${bytes.length}\0`).update(bytes).digest("hex");
  const lfsOid = isMasked ? "*".repeat(64) : createHash("sha256").update(bytes).digest("hex");
  const lfs = isInLfs(path) && { oid: lfsOid, size: bytes.length, pointerSize: 130 };
  return { type: "file", path, size: bytes.length, oid, ...(lfs && { lfs }) };
}

/** As huggingface_hub's `hf_raise_for_status` reads a refusal. */
export function refuse(response, status, code, message) {
  const headers = { "x-error-message": message, ...(code && { "x-error-code": code }) };
  return sendJson(response, status, { error: message }, headers);
}

/** As the Hub's "Rate limits" page has it. */
export function rateLimited(response, seconds) {
  const headers = { ratelimit: `"api";r=0;t=${seconds}`, "ratelimit-policy": '"fixed window";"api";q=500;w=300' };
  return sendJson(response, 429, { error: "We had to rate limit you" }, headers);
}

export function sendRange(request, response, bytes) {
  const start = Number(request.headers.range?.match(/\d+/)[0] ?? 0);
  const range = start > 0 && { "content-range": `bytes ${start}-${bytes.length - 1}/${bytes.length}` };
  response
    .writeHead(range ? 206 : 200, { "content-length": bytes.length - start, ...range })
    .end(bytes.subarray(start));
}

/**
 * The Hub's read API for one repository, on loopback, with the environment pointed at it and at empty caches. Listings
 * come in pages, and files in LFS from a second host.
 */
export async function mockHub(name, files) {
  const hub = {
    main: "a".repeat(40),
    commits: { ["a".repeat(40)]: files },
    /** Commits by the names of other branches, tags and refs. */
    refs: {},
    home: scratch(),
    /** Or "gated" or "private", and then only `token` has access. */
    access: "public",
    token: undefined,
    /** A valid token of an account that has no access. */
    strangersToken: "hf_stranger",
    requests: [],
    storageRequests: [],
    downloads: () => hub.requests.flatMap(({ url }) => url.match(/resolve\/\w+\/(.*)/)?.[1] ?? []),
    /** May answer a revision, tree or resolve request itself, and then returns true. */
    before: (_action, _response) => false,
    /** May answer with a file's bytes itself, and then returns true. */
    intercept: (_path, _bytes, _response, _request) => false,
  };
  function sendFile(commit, path, request, response) {
    const bytes = Buffer.from(hub.commits[commit][path]);
    if (!hub.intercept(path, bytes, response, request)) sendRange(request, response, bytes);
  }
  const storage = await serve((request, response) => {
    hub.storageRequests.push(request.headers);
    const query = new URL(request.url, storage.url).searchParams;
    sendFile(query.get("commit"), query.get("path"), request, response);
  });
  const api = await serve((request, response) => {
    const { pathname, searchParams } = new URL(request.url, api.url);
    const { range, authorization } = request.headers;
    hub.requests.push({ url: decodeURIComponent(pathname), range, authorization });
    const parts = pathname.match(new RegExp(`/${name}/(revision|tree|resolve)/([^/]+)/?(.*)`)) ?? [];
    const [, action, revision, path] = parts.map(decodeURIComponent);
    if (hub.before(action, response)) return;

    const token = authorization?.replace("Bearer ", "");
    if (token && ![hub.token, hub.strangersToken].includes(token))
      return refuse(response, 401, undefined, "Invalid credentials in Authorization header");
    const isShutOut = hub.access !== "public" && token !== hub.token;
    if (!action || (isShutOut && hub.access === "private")) {
      if (token) return refuse(response, 404, "RepoNotFound", "Repository not found");
      return refuse(response, 401, undefined, "Invalid username or password.");
    }
    const commit = revision === "main" ? hub.main : (hub.refs[revision] ?? revision);
    const content = hub.commits[commit];
    if (!content) return refuse(response, 404, "RevisionNotFound", `Invalid rev id: ${revision}`);
    if (action === "revision") return sendJson(response, 200, { id: name, sha: commit });
    if (action === "tree") {
      const algorithm = commit.length === 64 ? "sha256" : "sha1";
      const folders = new Set(Object.keys(content).flatMap((file) => file.match(/(.*)\//)?.[1] ?? []));
      const entries = [
        ...[...folders].map((folder) => ({ type: "directory", path: folder, size: 0, oid: commit })),
        ...Object.entries(content).map(([file, bytes]) => listed(file, Buffer.from(bytes), algorithm, isShutOut)),
      ];
      const end = Number(searchParams.get("cursor")) + PAGE;
      const link = end < entries.length && {
        link: `<http://${request.headers.host}${pathname}?cursor=${end}>; rel="next"`,
      };
      return sendJson(response, 200, entries.slice(end - PAGE, end), link);
    }
    // A gate is enforced here alone.
    if (isShutOut) return refuse(response, token ? 403 : 401, "GatedRepo", `Access to model ${name} is restricted.`);
    if (!(path in content)) return refuse(response, 404, "EntryNotFound", "Entry not found");
    if (!isInLfs(path)) return sendFile(commit, path, request, response);
    response.writeHead(302, { location: `${storage.url}/?${new URLSearchParams({ commit, path })}` }).end();
  });
  clearNetworkVariables();
  vi.stubEnv("HF_ENDPOINT", api.url);
  vi.stubEnv("HF_HOME", hub.home);
  vi.stubEnv("GAINCHAIN_CACHE", scratch());
  return Object.assign(hub, { url: api.url, storageUrl: storage.url, close: api.close });
}
