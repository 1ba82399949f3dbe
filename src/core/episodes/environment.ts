// An environment, as the chain knows it: it opens cases, and answers a model's replies turn by turn.

import type { Ending, Failure } from "../../gain/episode-record.js";
import type { Message, Tool } from "../chat/messages.js";
import type { Endpoint } from "../generate/endpoint-settings.js";

/** Plain data. `length` is the number of its tasks, where it is a chain. */
export type EnvironmentCase = { id: string; length?: number | undefined } & Record<string, unknown>;

/** For one episode. `tokens` are those that the model writes. */
export type Budget = Record<"turns" | "tokens" | "seconds", number>;

export const DEFAULT_BUDGET: Budget = { turns: 30, tokens: 16_384, seconds: 1800 };

/** How a stage's episodes are played. Its budgets override the environment's. */
export interface EpisodeRules extends Partial<Budget> {
  replyTokens: number;
  historyTokens: number;
  /** The reward from which an episode has passed. */
  success: number;
  parallel: number;
  retries: number;
  /** Acts in place of the chain's model. */
  actor?: Endpoint | undefined;
}

export interface Opening extends Partial<Budget> {
  messages: Message[];
  tools?: Tool[] | undefined;
  toolChoice?: "auto" | "required" | undefined;
  schema?: Record<string, unknown> | undefined;
}

export interface Reaction {
  messages: Message[];
  reward: number;
  done: boolean;
  feedback?: string | undefined;
  /** Why it ends without passing. By default a wrong state. */
  failure?: Extract<Failure, "wrong state" | "invalid action"> | undefined;
  tasksDone?: number | undefined;
}

export interface OpenEpisode {
  opening: Opening;
  step(reply: Message): Promise<Reaction>;
  /** Never throws. */
  close(): Promise<void>;
}

/** A fault in the environment's code is thrown as a UserCodeError. */
export interface EnvironmentClient {
  rules: EpisodeRules;
  open(environmentCase: EnvironmentCase): Promise<OpenEpisode>;
  /** A scripted teacher's next reply to the whole conversation, if it has one. */
  solve: ((environmentCase: EnvironmentCase, messages: Message[]) => Promise<Message>) | undefined;
}

export interface PlayedTurn {
  /** How many of the earliest turns its prompt left out. */
  dropped: number;
  reply: Message;
  /** As they were sampled, with the stop token if one was reached. A teacher's are those that the model would write. */
  tokens: number[];
  isCut: boolean;
  answer: Message[];
  reward: number;
}

/** An episode that has been played, as plain data. Each turn's prompt follows from it and the memory. */
export interface Trajectory extends Pick<Reaction, "reward" | "feedback" | "tasksDone"> {
  opening: Opening;
  turns: PlayedTurn[];
  ending: Ending;
  /** Null if it passed. */
  failure: Failure | null;
}
