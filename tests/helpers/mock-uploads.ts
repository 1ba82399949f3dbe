import { once } from "node:events";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { onTestFinished, vi } from "vitest";
import { scratch } from "./files.js";

/** The Hub's write API for one repository, on loopback. Weights go through Git LFS, as they do there. */
export async function mockUploads(name) {
  const hub = { visibility: undefined, files: {}, commits: 0, failures: 0 };
  const large = new Map();
  const actions = {
    "POST /api/repos/create": (body) => {
      if (hub.visibility) return 409;
      hub.visibility = JSON.parse(body).visibility;
      return { url: name, id: "1" };
    },
    [`GET /api/models/${name}/revision/HEAD`]: () => ({ id: name, private: hub.visibility === "private" }),
    [`GET /api/models/${name}/tree/main`]: () => Object.keys(hub.files).map((path) => ({ type: "file", path })),
    [`POST /api/models/${name}/preupload/main`]: (body) => ({
      files: JSON.parse(body).files.map(({ path }) => ({
        path,
        uploadMode: path.endsWith(".safetensors") ? "lfs" : "regular",
      })),
    }),
    [`POST /${name}.git/info/lfs/objects/batch`]: (body) => ({
      transfer: "basic",
      objects: JSON.parse(body).objects.map((own) => ({
        ...own,
        actions: { upload: { href: `${process.env.HF_ENDPOINT}/lfs?${own.oid}` } },
      })),
    }),
    "PUT /lfs": (body, oid) => (hub.failures-- > 0 ? 503 : large.set(oid, body) && {}),
    [`POST /api/models/${name}/commit/main`]: (body) => {
      for (const { key, value } of String(body)
        .split("\n")
        .map((line) => JSON.parse(line))) {
        if (key === "deletedFile") delete hub.files[value.path];
        else if (key !== "header")
          hub.files[value.path] = key === "file" ? Buffer.from(value.content, "base64") : large.get(value.oid);
      }
      return { commitOid: String(++hub.commits) };
    },
  };
  const server = createServer(async (request, response) => {
    const [path, query] = request.url.split("?");
    const isAllowed = path === "/lfs" || request.headers.authorization === "Bearer hf_mock";
    const result = isAllowed ? (actions[`${request.method} ${path}`]?.(await buffer(request), query) ?? 404) : 401;
    const [status, body] = typeof result === "number" ? [result, { error: path }] : [200, result];
    response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => server.close().closeAllConnections());
  const environment = {
    HF_ENDPOINT: `http://127.0.0.1:${server.address().port}`,
    HF_HOME: scratch(),
    HF_TOKEN: "hf_mock",
    HF_HUB_OFFLINE: "",
  };
  for (const [key, value] of Object.entries(environment)) vi.stubEnv(key, value);
  return hub;
}
