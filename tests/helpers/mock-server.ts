import { once } from "node:events";
import { createServer, request as forward } from "node:http";
import { onTestFinished, vi } from "vitest";

/** An HTTP server on loopback, until the test ends. */
export async function serve(answer, onFinished = onTestFinished) {
  const server = createServer(answer).listen(0, "127.0.0.1");
  await once(server, "listening");
  const close = () => void server.close().closeAllConnections();
  onFinished(close);
  return { url: `http://127.0.0.1:${server.address().port}`, server, close };
}

export function sendJson(response, status, body, headers = {}) {
  return response.writeHead(status, { "content-type": "application/json", ...headers }).end(JSON.stringify(body));
}

/** Whatever the machine has set, a test reaches only its own mocks, with the tokens that it gives. */
export function clearNetworkVariables() {
  for (const name of Object.keys(process.env)) {
    if (/^(HF_|HUGGING_?FACE_|TRANSFORMERS_OFFLINE|(https?|no)_proxy$)/i.test(name)) vi.stubEnv(name, undefined);
  }
}

/**
 * A proxy that reaches only `target`, a mock, and sends every plain request there. It refuses to tunnel, as Squid
 * does to any port but 443.
 */
export async function mockProxy(target) {
  const { port } = new URL(target);
  const requests = [];
  const note = ({ method, url, headers }) =>
    requests.push({ method, url, login: headers["proxy-authorization"], authorization: headers.authorization });
  const { url, server } = await serve((request, response) => {
    note(request);
    const { pathname, search } = new URL(request.url);
    const options = {
      host: "127.0.0.1",
      port,
      path: pathname + search,
      method: request.method,
      headers: request.headers,
    };
    request.pipe(forward(options, (reply) => reply.pipe(response.writeHead(reply.statusCode, reply.headers))));
  });
  server.on("connect", (request, socket) => {
    note(request);
    socket.end("HTTP/1.1 403 Forbidden\r\n\r\n");
  });
  return { url, requests };
}
