// The tensor work that only the torch engine can do.

import { GainchainError } from "../support/errors.js";
import type { EngineSettings } from "./settings.js";

const PRIMITIVES = {
  ridge: "a ridge solve",
  prefix: "a key/value prefix",
  carrying: "fast weights that are carried from one document to the next",
  recallStart: "the next-token start of TTT modules",
  schema: "replies that keep to a JSON schema",
};

export type Primitive = keyof typeof PRIMITIVES;

/** Completes "… needs", unless the engine has it. */
export function lacked(primitive: Primitive, kind: EngineSettings["kind"]): string | undefined {
  if (kind === "torch") return undefined;
  return `${PRIMITIVES[primitive]}, which the ${kind} engine lacks. Set engine.kind to torch.`;
}

/** For an engine that `plan` couldn't judge, such as one that a program passes in. */
export function missing(primitive: Primitive): never {
  throw new GainchainError(`This needs ${PRIMITIVES[primitive]}, which only the torch engine has.`);
}
