// Refusals and failures, in OpenAI's form.

import type { z } from "zod";
import { EngineCrashError, NotFiniteError, OutOfMemoryError, SchemaError } from "../engines/contract.js";
import { InputError, messageOf, StoppedError } from "../support/errors.js";
import { placeOf } from "../support/problems.js";

type Status = 400 | 401 | 403 | 404 | 409 | 410 | 413 | 422 | 429 | 500 | 503;

export class RequestError extends Error {
  constructor(
    readonly status: Status,
    readonly code: string,
    message: string,
    readonly param: string | null = null,
  ) {
    super(message);
  }

  /** Whether the same request may succeed later. OpenAI's clients would also repeat a 409 or any 429. */
  get mayPass(): boolean {
    return this.status === 503 || this.code === "queue_full";
  }

  get body(): { error: Record<"message" | "type" | "code", string> & { param: string | null } } {
    const { status, message, param, code } = this;
    const type = status >= 500 ? "server_error" : status === 429 ? "rate_limit_error" : "invalid_request_error";
    return { error: { message, type, param, code } };
  }
}

export function asRequestError(error: unknown): RequestError {
  if (error instanceof RequestError) return error;
  const [message = ""] = messageOf(error).split("\n");
  if (error instanceof SchemaError) return new RequestError(400, "invalid_json_schema", message, "response_format");
  if (error instanceof InputError) return new RequestError(400, "invalid_value", message);
  if (error instanceof NotFiniteError) return new RequestError(422, "not_finite", message);
  if (error instanceof OutOfMemoryError) return new RequestError(503, "out_of_memory", message);
  if (error instanceof EngineCrashError) return new RequestError(503, "engine_failed", message);
  if (error instanceof StoppedError) return new RequestError(503, "stopped", "The server is stopping.");
  return new RequestError(500, "internal_error", message);
}

/** Of a union's faults, the one that got furthest into the value says most. */
function deepest(issue: z.core.$ZodIssue): { path: PropertyKey[]; message: string } {
  const inner = issue.code === "invalid_union" ? issue.errors.flat().map(deepest) : [];
  const [best] = inner.sort((a, b) => b.path.length - a.path.length);
  return best?.path.length ? { path: [...issue.path, ...best.path], message: best.message } : issue;
}

export function parsed<Shape>(shape: z.ZodType<Shape>, body: unknown): Shape {
  const { data, error } = shape.safeParse(body);
  if (!error) return data;
  const [first] = error.issues.map(deepest);
  const param = first?.path.length ? placeOf(first.path as (string | number)[]) : null;
  throw new RequestError(400, "invalid_value", `${param ?? "The request"} can't be used. ${first?.message}.`, param);
}
