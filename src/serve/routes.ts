// The HTTP server and its routes.

import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { Readable } from "node:stream";
import { getRequestListener } from "@hono/node-server";
import { type Context, Hono } from "hono";
import { streamSSE } from "hono/streaming";
import { codeOf, InputError, messageOf } from "../support/errors.js";
import type { Job } from "../support/job.js";
import { LIMITS } from "../support/limits.js";
import { shown } from "../support/words.js";
import type { Completion } from "./choice.js";
import { continueTexts } from "./continuation.js";
import { asRequestError, RequestError } from "./errors.js";
import { checkCaller, limitBody, type Queue } from "./guards.js";
import type { Learners } from "./learners/learners.js";
import { LEARNER_HEADER, learnerRoutes } from "./learners/routes.js";
import type { Listener } from "./model.js";
import type { Monitor } from "./monitor.js";
import { chatCompletion } from "./openai/chat-completions.js";
import { type Exchange, type Frame, nowInSeconds, type Wire } from "./openai/common.js";
import { textCompletion } from "./openai/completions.js";
import { response } from "./openai/responses.js";
import { StoredResponses } from "./openai/stored-responses.js";
import { withSchemaCheck } from "./schema-check.js";
import type { ServerSettings } from "./settings.js";
import type { States } from "./states/states.js";

/** Load balancers and container runtimes send no key. So it says only whether the server is ready. */
const HEALTH = "/health";

/** The signal aborts when the caller hangs up. */
type Caller = { Bindings: { signal: AbortSignal } };

type Routes = Hono<Caller>;

type Reply = (listener: Listener) => Promise<Completion>;

interface Service {
  /** The source's name, as /v1/models lists it. */
  name: string;
  settings: ServerSettings;
  states: States;
  /** There is a state to answer from. Requests that come earlier wait for this. */
  ready: Promise<void>;
  monitor: Monitor;
  learners: Learners | undefined;
  queue: Queue;
  key: string | undefined;
  job: Job;
}

function isTooDeep(value: unknown, room: number): boolean {
  return (
    typeof value === "object" &&
    value !== null &&
    (room === 0 || Object.values(value).some((part) => isTooDeep(part, room - 1)))
  );
}

async function bodyOf({ req }: Context): Promise<unknown> {
  // Half a surrogate pair can't be tokenised.
  const whole = (_: string, value: unknown): unknown => (typeof value === "string" ? value.toWellFormed() : value);
  const text = await req.text();
  try {
    const body: unknown = JSON.parse(text, whole);
    if (isTooDeep(body, LIMITS.nesting)) throw new Error(`It is nested more than ${LIMITS.nesting} deep`);
    return body;
  } catch (error) {
    throw new RequestError(400, "invalid_json", `The body isn't JSON that can be used. ${messageOf(error)}.`);
  }
}

export function routesOf({ name, settings, states, ready, monitor, learners, queue, key, job }: Service): Routes {
  const { limits } = settings;
  const responses = new StoredResponses(limits.keptReplies);

  function learning(): Learners {
    if (learners) return learners;
    throw new RequestError(400, "not_learning", "This server has no learners. Start it with --learn METHOD.");
  }

  function refusalOf(error: unknown): RequestError {
    const refusal = asRequestError(error);
    if (refusal.status === 500) job.emit({ type: "warning", message: `A request failed: ${messageOf(error)}` });
    return refusal;
  }

  function answer(context: Context<Caller>, exchange: Exchange): Promise<Response> {
    const { id, chat } = exchange;
    const name = context.req.header(LEARNER_HEADER);
    const reply: Reply = (listener) =>
      name === undefined
        ? states.useCurrent(({ model }) => model.complete(chat, model.stateless, listener))
        : learning().answer(name, listener, (learner, heard) => learner.answer(id, chat, heard));
    return respond(context, exchange, (listener) => withSchemaCheck(chat, name ?? "", listener, reply));
  }

  async function continuePrompts(context: Context<Caller>): Promise<Response> {
    const { continuation, ...wire } = textCompletion(await bodyOf(context));
    const name = context.req.header(LEARNER_HEADER);
    return respond(context, wire, (listener) =>
      name === undefined
        ? states.useCurrent(({ model }) => continueTexts(model, continuation, model.stateless, listener))
        : learning().answer(name, listener, (learner, heard) => learner.continueTexts(continuation, heard)),
    );
  }

  async function respond(
    context: Context<Caller>,
    { isStreamed, body, frames }: Wire,
    reply: Reply,
  ): Promise<Response> {
    const complete = (listener: Listener) => queue.hold(() => monitor.countReply(() => reply(listener)));
    const { signal } = context.env;
    if (!isStreamed) return context.json(body(await complete({ signal })));

    // Frames wait here, so that a slow reader holds up neither the model nor its learner.
    const waiting = new Readable({ objectMode: true, read() {} });
    const send = (batch: Frame[]): void => {
      for (const frame of batch) waiting.push(frame);
    };
    await new Promise<void>((accept, refuse) => {
      const onAccepted = (state: string): void => {
        send(frames.opening(state));
        accept();
      };
      complete({ signal, onAccepted, onDelta: (delta) => send(frames.delta(delta)) })
        .then((completion) => send(frames.closing(completion, body(completion))))
        .catch((error) => {
          const refusal = refusalOf(error);
          send(frames.failure(refusal));
          refuse(refusal);
        })
        .finally(() => waiting.push(null));
    });
    return streamSSE(context, async (stream) => {
      for await (const frame of waiting) if (!signal.aborted) await stream.writeSSE(frame);
    });
  }

  function health(context: Context): Response {
    const { status } = monitor;
    // A server that isn't ready is sent no request that would try its kernel again.
    if (status === "failed") states.reload();
    return context.json({ status }, status === "ready" ? 200 : 503);
  }

  const { registry } = monitor;
  const created = nowInSeconds();
  const card = (id: string): object => ({
    id,
    object: "model",
    created,
    owned_by: "gainchain",
    max_model_len: states.current.model.context,
    state: states.current.model.state,
  });
  return new Hono<Caller>()
    .use(monitor.countRequests, checkCaller(key, [HEALTH]), limitBody(limits.bodyBytes))
    .get(HEALTH, health)
    .get("/metrics", async ({ body }) => body(await registry.metrics(), 200, { "content-type": registry.contentType }))
    .use("/v1/*", (_, next) => ready.then(next))
    .get("/v1/models", (context) => context.json({ object: "list", data: [card(name)] }))
    .get("/v1/models/:id{.+}", (context) => context.json(card(context.req.param("id"))))
    .post("/v1/chat/completions", async (context) => answer(context, chatCompletion(await bodyOf(context))))
    .post("/v1/completions", continuePrompts)
    .post("/v1/responses", async (context) =>
      answer(context, response(await bodyOf(context), responses, context.req.header(LEARNER_HEADER))),
    )
    .get("/v1/responses/:id", ({ req, json }) =>
      json(responses.get(req.param("id"), req.header(LEARNER_HEADER), null).body),
    )
    .delete("/v1/responses/:id", ({ req, json }) => json(responses.delete(req.param("id"), req.header(LEARNER_HEADER))))
    .route("/v1", learnerRoutes({ learning, queue, bodyOf, responses }))
    .notFound(({ req }) => {
      const advice = req.path.startsWith("/v1/")
        ? "The routes for replies are POST /v1/chat/completions, /v1/completions and /v1/responses."
        : "Routes begin with /v1.";
      throw new RequestError(404, "unknown_url", `There is no ${req.method} ${req.path}. ${advice}`);
    })
    .onError((error, context) => {
      const { body, status, mayPass } = refusalOf(error);
      return context.json(body, status, { "x-should-retry": String(mayPass), ...(mayPass && { "retry-after": "1" }) });
    });
}

/** Longer than clients keep an idle connection, so that none sends a request into one that is closing. */
const KEEP_ALIVE_MS = 120_000;

interface Listening {
  /** As an OpenAI client takes it. */
  url: string;
  close(): void;
}

/** Takes the port at once, so that one in use is told before a model is loaded. */
export async function listen(host: string, port: number, routes: Routes): Promise<Listening> {
  if (!Number.isInteger(port) || port < 0 || port > 65_535)
    throw new InputError(`The port is ${shown(port)}, but must be a whole number from 0 to 65535.`);
  async function answer({ url, method, headers, body, signal }: Request): Promise<Response> {
    // The adapter's own light Request can't be copied by middleware, once the globals are left alone.
    return routes.fetch(new Request(url, { method, headers, body, duplex: "half" } as RequestInit), { signal });
  }
  // By default it would replace the global Request and Response of a program that embeds the server.
  const listener = getRequestListener(answer, { overrideGlobalObjects: false });
  const server = createServer({ keepAliveTimeout: KEEP_ALIVE_MS }, listener).listen(port, host);
  await once(server, "listening").catch((error) => {
    const reason =
      codeOf(error) === "EADDRINUSE" ? "it is in use. Choose another with --port, or 0 for any" : messageOf(error);
    throw new InputError(`Can't listen on port ${port} of ${host}: ${reason}.`);
  });
  const { address, family, port: taken } = server.address() as AddressInfo;
  return {
    url: `http://${family === "IPv6" ? `[${address}]` : address}:${taken}/v1`,
    close: () => server.close().closeAllConnections(),
  };
}
