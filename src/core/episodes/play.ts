// Plays episodes side by side. They take their turns in step, so that what is decoded together never depends on timing.

import { sumBy } from "es-toolkit";
import type { Ending, Failure } from "../../gain/episode-record.js";
import { type Job, throwIfStopped } from "../../support/job.js";
import { at } from "../../support/lists.js";
import { seedFrom } from "../../support/random.js";
import { UserCodeError, UserProcessError } from "../../support/user-code/process.js";
import { counted } from "../../support/words.js";
import { tokensAdded } from "../memory.js";
import type { Reader } from "../rows.js";
import type { Actor, Cue, Written } from "./actors.js";
import {
  type Budget,
  DEFAULT_BUDGET,
  type EnvironmentCase,
  type EnvironmentClient,
  type OpenEpisode,
  type PlayedTurn,
  type Reaction,
  type Trajectory,
} from "./environment.js";
import { nextShown } from "./history.js";

/** Rewards such as ten times 0.1 add up to a hair less than they should. */
const ROUNDING = 1e-9;

const FAILURE_OF: Record<Ending, Failure> = {
  done: "wrong state",
  turns: "budget",
  tokens: "budget",
  time: "budget",
  context: "context",
};

export interface Entry {
  case: EnvironmentCase;
  seed: number;
  /** What a teacher is shown after the opening. */
  hint?: string | undefined;
}

export interface Table {
  environment: EnvironmentClient;
  actor: Actor;
  reader: Reader;
  /** The most tokens that the actor can take, its memory and reply among them. */
  context: number;
  job: Job;
}

/** One try at an entry. */
class Playing {
  cue: Cue | undefined;
  result: Trajectory | undefined;
  fault: UserCodeError | undefined;
  /** Whether no other episode has been open beside it. */
  wasAlone = true;
  private episode: OpenEpisode | undefined;
  private readonly turns: PlayedTurn[] = [];
  private readonly reactions: Reaction[] = [];
  private seconds = 0;

  constructor(
    readonly entry: Entry,
    private readonly table: Table,
    private readonly room: number,
  ) {}

  /** Sets `cue`, unless the episode is over. */
  async prepare(): Promise<void> {
    const [{ case: own, seed, hint }, { environment, reader }, { turns }] = [this.entry, this.table, this];
    this.episode ??= await environment.open(own);
    const { opening } = this.episode;
    const most = (part: keyof Budget): number => environment.rules[part] ?? opening[part] ?? DEFAULT_BUDGET[part];
    const tokensLeft = most("tokens") - sumBy(turns, ({ tokens }) => tokens.length);
    if (turns.length >= most("turns")) return this.end("turns");
    if (tokensLeft <= 0) return this.end("tokens");
    if (this.seconds >= most("seconds")) return this.end("time");
    const history = { opening, turns };
    const shown = await nextShown(history, this.room, reader, hint);
    if (!shown) return this.end("context");
    const maxTokens = Math.min(environment.rules.replyTokens, tokensLeft);
    this.cue = { ...shown, own, history, seed: seedFrom(seed, turns.length), maxTokens };
  }

  /** It is charged only its share of a reply that took a whole batch's time. */
  async take(writing: Promise<Written>, sharers: number): Promise<void> {
    const [{ cue, episode }, askedAt] = [this, performance.now()];
    this.cue = undefined;
    const written = await writing;
    if (!written || !cue || !episode) return this.end("context");
    const writtenAt = performance.now();
    const reaction = await episode.step(written.reply);
    this.seconds += ((writtenAt - askedAt) / sharers + performance.now() - writtenAt) / 1000;
    const ids = written.reply.tool_calls?.map(({ id }) => id) ?? [];
    const answer = reaction.messages.map((own) =>
      own.role === "tool" && !own.tool_call_id ? { ...own, tool_call_id: ids.shift() } : own,
    );
    this.turns.push({ ...written, dropped: cue.dropped, answer, reward: reaction.reward });
    this.reactions.push(reaction);
    if (reaction.done) this.end("done");
  }

  private end(ending: Ending): void {
    const [{ turns, reactions }, { success }] = [this, this.table.environment.rules];
    const reward = sumBy(turns, (turn) => turn.reward);
    const failure = (ending === "done" && reactions.at(-1)?.failure) || FAILURE_OF[ending];
    this.result = {
      opening: this.episode?.opening ?? { messages: [] },
      turns,
      ending,
      reward,
      failure: reward >= success - ROUNDING ? null : failure,
      feedback: reactions.flatMap(({ feedback }) => feedback ?? []).join("\n") || undefined,
      tasksDone: reactions.findLast(({ tasksDone }) => tasksDone !== undefined)?.tasksDone,
    };
  }

  async close(): Promise<void> {
    const { episode } = this;
    this.episode = undefined;
    await episode?.close();
  }
}

/** Waits for all, so that nothing is still at work when an error is thrown. The environment's fault ends only its own try. */
async function inStep(all: Playing[], work: (own: Playing, place: number) => Promise<void>): Promise<void> {
  for (const [place, outcome] of (await Promise.allSettled(all.map(work))).entries()) {
    if (outcome.status === "fulfilled") continue;
    if (!(outcome.reason instanceof UserCodeError)) throw outcome.reason;
    at(all, place).fault = outcome.reason;
  }
}

/** An episode whose environment fails is begun again, and after `retries` that stops them all. Each is always closed. */
export async function play(entries: Entry[], table: Table, onEnded?: (ended: number) => void): Promise<Trajectory[]> {
  const { environment, actor, reader, context, job } = table;
  const { parallel, retries, historyTokens, replyTokens } = environment.rules;
  // The memory comes on top of the history, so that the stateless model's is shortened alike.
  const room = Math.min(context, historyTokens + (await tokensAdded(reader.memory, reader.tokenizer))) - replyTokens;
  const [waiting, results, faults] = [[...entries], new Map<Entry, Trajectory>(), new Map<Entry, number>()];
  let active: Playing[] = [];

  /** Those that were open together when their process ended. Each is played alone, so that a fault is its own. */
  const suspects = new Set<Entry>();

  function admitted(): Entry[] {
    const isAnySuspect = [...active.map(({ entry }) => entry), ...waiting].some((entry) => suspects.has(entry));
    return waiting.splice(0, Math.max(0, (isAnySuspect ? 1 : parallel) - active.length));
  }

  function retry({ entry, wasAlone }: Playing, fault: UserCodeError): void {
    waiting.unshift(entry);
    if (fault instanceof UserProcessError && !wasAlone) {
      suspects.add(entry);
      job.emit({ type: "warning", message: `${fault.message} Beginning that episode again, by itself.` });
      return;
    }
    const tries = (faults.get(entry) ?? 0) + 1;
    if (tries > retries) {
      const advice = `That episode was tried ${counted(tries, "time")} (episodes.retries), and isn't scored. Resume once the environment works.`;
      throw new UserCodeError(`${fault.message}\n${advice}`);
    }
    faults.set(entry, tries);
    job.emit({ type: "warning", message: `${fault.message} Beginning that episode again (${tries} of ${retries}).` });
  }

  try {
    while (waiting.length + active.length > 0) {
      throwIfStopped(job);
      active.push(...admitted().map((entry) => new Playing(entry, table, room)));
      for (const playing of active) playing.wasAlone &&= active.length === 1;
      await inStep(active, (own) => own.prepare());
      const cued = active.filter(({ cue }) => cue);
      const writings = cued.length > 0 ? actor(cued.flatMap(({ cue }) => cue ?? [])) : [];
      await inStep(cued, (own, place) => own.take(at(writings, place), cued.length));

      const over = active.filter(({ result, fault }) => result ?? fault);
      await Promise.all(over.map((own) => own.close()));
      active = active.filter((own) => !over.includes(own));
      for (const playing of over) {
        if (playing.result) results.set(playing.entry, playing.result);
        else if (playing.fault) retry(playing, playing.fault);
      }
      if (over.length > 0) onEnded?.(results.size);
    }
  } finally {
    await Promise.all(active.map((own) => own.close()));
  }
  return entries.flatMap((entry) => results.get(entry) ?? []);
}

/** A remote actor has a context of its own, which only its refusals tell of. */
export function contextFor({ rules }: EnvironmentClient, context: number): number {
  return rules.actor ? Infinity : context;
}
