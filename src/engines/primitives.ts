// The tensor work that only some engines can do.

import { GainchainError } from "../support/errors.js";
import type { EngineSettings } from "./settings.js";

const PRIMITIVES = {
  ridge: { name: "a ridge solve", engines: ["torch"] },
  prefix: { name: "a key/value prefix", engines: ["torch"] },
  carrying: { name: "fast weights that are carried from one document to the next", engines: ["torch"] },
  recallStart: { name: "the next-token start of TTT modules", engines: ["torch"] },
  schema: { name: "replies that keep to a JSON schema", engines: ["torch"] },
} satisfies Record<string, { name: string; engines: EngineSettings["kind"][] }>;

export type Primitive = keyof typeof PRIMITIVES;

/** Completes "… needs", unless the engine has it. */
export function lacked(primitive: Primitive, kind: EngineSettings["kind"]): string | undefined {
  const { name, engines } = PRIMITIVES[primitive];
  if (engines.some((able) => able === kind)) return undefined;
  return `${name}, which the ${kind} engine lacks. Set engine.kind to ${engines.join(" or ")}.`;
}

/** For an engine that `plan` couldn't judge, such as one that a program passes in. */
export function missing(primitive: Primitive): never {
  const { name, engines } = PRIMITIVES[primitive];
  throw new GainchainError(`This needs ${name}, which only the ${engines.join(" or ")} engine has.`);
}
