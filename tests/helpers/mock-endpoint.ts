import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { onTestFinished } from "vitest";

/** OpenAI's chat completions, on loopback. `reply` gets the prompt, and gives text or an HTTP status to fail with. */
export async function mockEndpoint(reply, onFinished = onTestFinished) {
  const mock = { reply, requests: [], endpoint: { url: "", model: "mock" } };
  const server = createServer(async (request, response) => {
    const body = await json(request);
    const { authorization } = request.headers;
    const prompt = body.messages[0].content;
    mock.requests.push({ ...body, prompt, authorization, path: request.url });
    const content = mock.reply(prompt);
    const failed = typeof content === "number";
    response.writeHead(failed ? content : 200, { "content-type": "application/json", "retry-after-ms": "1" });
    const answer = failed
      ? { error: { message: `Refused ${authorization}` } }
      : { choices: [{ message: { role: "assistant", content } }], usage: { total_tokens: 10 } };
    response.end(JSON.stringify(answer));
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  onFinished(() => server.close().closeAllConnections());
  mock.endpoint.url = `http://127.0.0.1:${server.address().port}/v1`;
  return mock;
}
