// What an environment's module offers, whether it is a user's or one that ships with gainchain.

import type { Message, Tool } from "../../core/chat/messages.js";
import type { EnvironmentCase, Opening, Reaction } from "../../core/episodes/environment.js";

type Maybe<Value> = Value | Promise<Value>;

export type Side = "train" | "heldOut";

export interface EpisodeModule {
  start(): Maybe<Omit<Opening, "tools"> & { tools?: (Tool | Tool["function"])[] }>;
  /** `reply` is the text of the model's turn, less any thinking. `message` is the whole turn, with its `tool_calls`. */
  step(reply: string, message: Message): Maybe<Partial<Omit<Reaction, "reward"> & { reward: number | boolean }>>;
  close?(): Maybe<unknown>;
}

export interface Environment<Case extends EnvironmentCase = EnvironmentCase> {
  cases(side: Side): Maybe<Iterable<Case> | AsyncIterable<Case>>;
  open(environmentCase: Case): Maybe<EpisodeModule>;
  /** A scripted teacher. `messages` are the whole conversation so far. */
  solve?(environmentCase: Case, messages: Message[]): Maybe<string | Partial<Pick<Message, "content" | "tool_calls">>>;
  /** When the run ends, for what the episodes share. */
  close?(): Maybe<unknown>;
}

export function countFor(side: Side, count: number | Record<Side, number>): number {
  return typeof count === "number" ? count : count[side];
}
