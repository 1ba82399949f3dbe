// How an episode went, as a prediction keeps it.

/** `done` if the environment ended the episode, and otherwise the limit that it reached. */
export type Ending = "done" | "turns" | "tokens" | "time" | "context";

export const FAILURES = ["wrong state", "invalid action", "budget", "context"] as const;

export type Failure = (typeof FAILURES)[number];

export interface Said {
  role: string;
  content: string;
}

export interface EpisodeRecord {
  reward: number;
  ending: Ending;
  /** Null if the episode passed. */
  failure: Failure | null;
  /** Set where the case is a chain of tasks. */
  tasksDone?: number | undefined;
  feedback?: string | undefined;
  opening: Said[];
  /** `dropped` is how many of the earliest turns the model was no longer shown, and `isCut` that its reply ran out of tokens. */
  turns: { reply: string; answer: Said[]; reward: number; dropped: number; isCut: boolean }[];
}
