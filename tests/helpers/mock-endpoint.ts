import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { sendJson, serve } from "./mock-server.js";

function unsupported(param, code, message) {
  return [400, { error: { message, type: "invalid_request_error", param, code } }];
}

/** How each kind of server reads a request: what it refuses, in its own words, and which cap on tokens it keeps to. */
const SERVERS = {
  vllm: { cap: (body) => body.max_completion_tokens ?? body.max_tokens },
  // Ollama keeps half a context of a prompt that doesn't fit, and counts only that.
  ollama: { cap: (body) => body.max_tokens, promptTokens: (tokens) => (tokens > 4096 ? 2050 : tokens) },
  unstreamed: { cap: (body) => body.max_tokens },
  strict: {
    cap: (body) => body.max_tokens,
    refusal: (body) =>
      body.stream_options && [422, { detail: [{ type: "extra_forbidden", loc: ["body", "stream_options"] }] }],
  },
  reasoning: {
    cap: (body) => body.max_completion_tokens,
    refusal(body) {
      if ("max_tokens" in body)
        return unsupported("max_tokens", "unsupported_parameter", "Use 'max_completion_tokens' instead.");
      if ((body.temperature ?? 1) !== 1)
        return unsupported("temperature", "unsupported_value", "Only the default (1) value is supported.");
      return body.stream && unsupported("stream", "unsupported_value", "Your organization must be verified.");
    },
  },
};

/**
 * OpenAI's chat completions, on loopback, with four characters to a token. `reply` gets the prompt and the response.
 * It gives text, or an HTTP status to fail with, or anything else once it has answered by itself.
 */
export async function mockEndpoint(reply, onFinished) {
  const mock = { reply, server: "vllm", msPerToken: 0, requests: [], endpoint: { url: "", model: "mock" } };
  const { url } = await serve(async (request, response) => {
    const body = await json(request);
    const { authorization } = request.headers;
    const prompt = body.messages[0].content;
    mock.requests.push({ ...body, prompt, authorization, path: request.url });
    const { cap, refusal, promptTokens } = SERVERS[mock.server];
    if (refusal?.(body)) return sendJson(response, ...refusal(body));
    const whole = await mock.reply(prompt, response);
    if (typeof whole === "number")
      return sendJson(response, whole, { error: { message: `Refused ${authorization}` } }, { "retry-after-ms": "1" });
    if (typeof whole !== "string") return;

    const tokens = (whole.match(/.{1,4}/gsu) ?? []).slice(0, cap(body));
    const content = tokens.join("");
    const finish_reason = content === whole ? "stop" : "length";
    const usage = { total_tokens: 10, prompt_tokens: promptTokens?.(Math.ceil(prompt.length / 4)) };
    if (!body.stream || mock.server === "unstreamed")
      return sendJson(response, 200, { choices: [{ message: { role: "assistant", content }, finish_reason }], usage });
    response.writeHead(200, { "content-type": "text/event-stream" });
    const send = (chunk) =>
      response.write(`data: ${JSON.stringify({ object: "chat.completion.chunk", ...chunk })}\n\n`);
    send({ choices: [{ delta: { role: "assistant" }, finish_reason: null }] });
    for (const token of tokens) {
      if (mock.msPerToken) await sleep(mock.msPerToken);
      send({ choices: [{ delta: { content: token }, finish_reason: null }] });
    }
    send({ choices: [{ delta: {}, finish_reason }] });
    if (body.stream_options?.include_usage) send({ choices: [], usage });
    response.end("data: [DONE]\n\n");
  }, onFinished);
  mock.endpoint.url = `${url}/v1`;
  return mock;
}
