import { createHash } from "node:crypto";
import { buffer } from "node:stream/consumers";
import { vi } from "vitest";
import { scratch } from "./files.js";
import { refuse } from "./mock-hub.js";
import { clearNetworkVariables, sendJson, serve } from "./mock-server.js";

/**
 * The Hub's write API for one repository, on loopback. Weights go through Git LFS to a second host, in parts if they
 * are larger than `partBytes`, and are checked against their declared size and hash.
 */
export async function mockUploads(name) {
  const hub = {
    /** Undefined while the repository doesn't exist. */
    visibility: undefined,
    token: "hf_mock",
    mayCreate: true,
    mayWrite: true,
    partBytes: 2 ** 30,
    files: {},
    commits: 0,
    /** Of the next uploads to storage. */
    failures: 0,
    /** Each file's size, as the client gave it before and for LFS. */
    declared: {},
    requests: [],
    storageRequests: [],
    /** May answer a request, named as "PUT /part" is, itself, and then returns true. */
    before: (_action, _request, _response) => false,
  };
  const [large, parts] = [new Map(), new Map()];
  const store = (oid, bytes) => createHash("sha256").update(bytes).digest("hex") === oid && large.set(oid, bytes);

  const storage = await serve(async (request, response) => {
    hub.storageRequests.push(request.headers);
    if (hub.before("PUT /part", request, response)) return;
    // S3 takes no body of unknown length.
    if (!request.headers["content-length"]) return response.writeHead(501).end();
    const [, oid, part] = request.url.split("/");
    const body = await buffer(request).catch(() => undefined);
    if (!body || hub.failures-- > 0) return response.writeHead(503).end();
    if (part) parts.set(`${oid}/${part}`, body);
    response.writeHead(part || store(oid, body) ? 200 : 400, { etag: `${oid}/${part}` }).end();
  });

  function wayToUpload({ oid, size }) {
    if (size <= hub.partBytes) return { href: `${storage.url}/${oid}` };
    const numbers = Array.from({ length: Math.ceil(size / hub.partBytes) }, (_, at) => String(at + 1).padStart(5, "0"));
    const addresses = Object.fromEntries(numbers.map((part) => [part, `${storage.url}/${oid}/${part}`]));
    return { href: `${api.url}/complete`, header: { chunk_size: String(hub.partBytes), ...addresses } };
  }
  const reads = {
    [`GET /api/models/${name}/revision/HEAD`]: () => ({ id: name, private: hub.visibility === "private" }),
    [`GET /api/models/${name}/tree/main`]: () => Object.keys(hub.files).map((path) => ({ type: "file", path })),
  };
  const writes = {
    [`POST /api/models/${name}/preupload/main`]: (body) => ({
      files: JSON.parse(body).files.map(({ path, size }) => {
        hub.declared[path] = size;
        return { path, uploadMode: path.endsWith(".safetensors") ? "lfs" : "regular" };
      }),
    }),
    [`POST /${name}.git/info/lfs/objects/batch`]: (body) => ({
      transfer: "basic",
      objects: JSON.parse(body).objects.map((own) => {
        hub.declared[own.oid] = own.size;
        return { ...own, ...(!large.has(own.oid) && { actions: { upload: wayToUpload(own) } }) };
      }),
    }),
    "POST /complete": (body) => {
      const { oid, parts: sent } = JSON.parse(body);
      return store(oid, Buffer.concat(sent.map(({ etag }) => parts.get(etag)))) && {};
    },
    [`POST /api/models/${name}/commit/main`]: (body) => {
      const lines = body.split("\n").map((line) => JSON.parse(line));
      if (lines.some(({ key, value }) => key === "lfsFile" && large.get(value.oid)?.length !== value.size))
        return false;
      for (const { key, value } of lines) {
        if (key === "deletedFile") delete hub.files[value.path];
        else if (key !== "header")
          hub.files[value.path] = key === "file" ? Buffer.from(value.content, "base64") : large.get(value.oid);
      }
      return { commitOid: String(++hub.commits) };
    },
  };
  const api = await serve(async (request, response) => {
    const action = `${request.method} ${request.url.split("?")[0]}`;
    hub.requests.push(action);
    if (hub.before(action, request, response)) return;
    const body = String(await buffer(request));
    if (action !== "POST /complete" && request.headers.authorization !== `Bearer ${hub.token}`)
      return refuse(response, 401, undefined, "Invalid credentials in Authorization header");
    if (action === "POST /api/repos/create") {
      // The right to create is checked first, so it is refused even where the repository exists.
      if (!hub.mayCreate) return refuse(response, 403, undefined, "You don't have the rights to create a model here");
      if (hub.visibility) return refuse(response, 409, undefined, "You already created this model repo");
      hub.visibility = JSON.parse(body).visibility;
      return sendJson(response, 200, { url: name, id: "1" });
    }
    const answer = reads[action] ?? writes[action];
    if (!answer || !hub.visibility) return refuse(response, 404, "RepoNotFound", "Repository not found");
    if (writes[action] && !hub.mayWrite) return refuse(response, 403, undefined, "You must use a write token");
    const result = answer(body);
    return result ? sendJson(response, 200, result) : refuse(response, 400, undefined, "An LFS file isn't as declared");
  });
  clearNetworkVariables();
  for (const [key, value] of Object.entries({ HF_ENDPOINT: api.url, HF_HOME: scratch(), HF_TOKEN: hub.token }))
    vi.stubEnv(key, value);
  return Object.assign(hub, { url: api.url, storageUrl: storage.url });
}
