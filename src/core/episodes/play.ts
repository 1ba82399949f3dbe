// Plays episodes side by side. They take their turns in lockstep, so that what is decoded together never depends on timing.

import { sumBy } from "es-toolkit";
import type { Ending, Failure } from "../../gain/episode-record.js";
import { isRounded, replaceNumbers } from "../../support/exact-json.js";
import { type Job, throwIfStopped } from "../../support/job.js";
import { at } from "../../support/lists.js";
import { seedFrom } from "../../support/random.js";
import { UserCodeError, UserProcessError } from "../../support/user-code/process.js";
import { counted } from "../../support/words.js";
import type { Message } from "../chat/messages.js";
import { tokensAdded } from "../memory.js";
import type { PromptContext } from "../rows.js";
import type { Actor, Reply, TurnRequest } from "./actors.js";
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
import { nextPrompt } from "./history.js";

/** Rewards such as ten times 0.1 add up to a hair less than they should. */
const ROUNDING = 1e-9;

const FAILURE_OF: Record<Ending, Failure> = {
  done: "wrong state",
  turns: "budget",
  tokens: "budget",
  time: "budget",
  context: "context",
};

interface Entry {
  case: EnvironmentCase;
  seed: number;
  /** What a teacher is shown after the opening. */
  hint?: string | undefined;
}

interface PlaySetup {
  environment: EnvironmentClient;
  actor: Actor;
  promptContext: PromptContext;
  /** The most tokens that the actor can take, its memory and reply among them. */
  context: number;
  job: Job;
}

/** An environment gets its arguments as an object, in which only a string can hold an integer that a double would round. */
function withLongIdsAsText(reply: Message): Message {
  const exact = (numeral: string) => (/^-?\d+$/.test(numeral) && isRounded(numeral) ? numeral : Number(numeral));
  const calls = reply.tool_calls?.map(({ digits, function: called, ...call }) => ({
    ...call,
    function: { ...called, arguments: replaceNumbers(called.arguments, digits, exact) },
  }));
  return calls ? { ...reply, tool_calls: calls } : reply;
}

/** One attempt to play an entry. */
class EpisodeRun {
  request: TurnRequest | undefined;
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
    private readonly setup: PlaySetup,
    private readonly room: number,
  ) {}

  /** Sets `request`, unless the episode is over. */
  async prepare(): Promise<void> {
    const { entry, turns } = this;
    const { environment, promptContext } = this.setup;
    this.episode ??= await environment.open(entry.case);
    const { opening } = this.episode;
    const budget = (part: keyof Budget): number => environment.rules[part] ?? opening[part] ?? DEFAULT_BUDGET[part];
    const tokensLeft = budget("tokens") - sumBy(turns, ({ tokens }) => tokens.length);
    if (turns.length >= budget("turns")) return this.end("turns");
    if (tokensLeft <= 0) return this.end("tokens");
    if (this.seconds >= budget("seconds")) return this.end("time");
    const history = { opening, turns };
    const prompt = await nextPrompt(history, this.room, promptContext, entry.hint);
    if (!prompt) return this.end("context");
    const maxTokens = Math.min(environment.rules.replyTokens, tokensLeft);
    this.request = { ...prompt, case: entry.case, history, seed: seedFrom(entry.seed, turns.length), maxTokens };
  }

  /** Steps the environment with the reply. The episode's time budget is charged only its share of the batch's time. */
  async take(pending: Promise<Reply>, batchSize: number): Promise<void> {
    const { request, episode } = this;
    const askedAt = performance.now();
    this.request = undefined;
    const generated = await pending;
    if (!generated || !request || !episode) return this.end("context");
    const generatedAt = performance.now();
    const reaction = await episode.step(withLongIdsAsText(generated.reply));
    this.seconds += ((generatedAt - askedAt) / batchSize + performance.now() - generatedAt) / 1000;
    const ids = generated.reply.tool_calls?.map(({ id }) => id) ?? [];
    const answer = reaction.messages.map((message) =>
      message.role === "tool" && !message.tool_call_id ? { ...message, tool_call_id: ids.shift() } : message,
    );
    this.turns.push({ ...generated, dropped: request.dropped, answer, reward: reaction.reward });
    this.reactions.push(reaction);
    if (reaction.done) this.end("done");
  }

  private end(ending: Ending): void {
    const { turns, reactions } = this;
    const { success } = this.setup.environment.rules;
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

/** Waits for every run, so that none is still at work when an error is thrown. An environment's fault ends only that run. */
async function runAll(runs: EpisodeRun[], work: (run: EpisodeRun, place: number) => Promise<void>): Promise<void> {
  for (const [place, outcome] of (await Promise.allSettled(runs.map(work))).entries()) {
    if (outcome.status === "fulfilled") continue;
    if (!(outcome.reason instanceof UserCodeError)) throw outcome.reason;
    at(runs, place).fault = outcome.reason;
  }
}

/** An episode whose environment fails is retried up to `retries` times, and then stops the call. Every episode is closed. */
export async function play(
  entries: Entry[],
  setup: PlaySetup,
  onEnded?: (ended: number) => void,
): Promise<Trajectory[]> {
  const { environment, actor, promptContext, context, job } = setup;
  const { parallel, retries, historyTokens, replyTokens } = environment.rules;
  // The memory comes on top of the history, so that the stateless model's is shortened alike.
  const room =
    Math.min(context, historyTokens + (await tokensAdded(promptContext.memory, promptContext.tokenizer))) - replyTokens;
  const waiting = [...entries];
  const results = new Map<Entry, Trajectory>();
  const faults = new Map<Entry, number>();
  let active: EpisodeRun[] = [];
  /** Entries that were open together when their process died. Each is replayed alone, to find which one killed it. */
  const suspects = new Set<Entry>();

  function admitted(): Entry[] {
    const isAnySuspect = [...active.map(({ entry }) => entry), ...waiting].some((entry) => suspects.has(entry));
    return waiting.splice(0, Math.max(0, (isAnySuspect ? 1 : parallel) - active.length));
  }

  function retry({ entry, wasAlone }: EpisodeRun, fault: UserCodeError): void {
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
      active.push(...admitted().map((entry) => new EpisodeRun(entry, setup, room)));
      for (const run of active) run.wasAlone &&= active.length === 1;
      await runAll(active, (run) => run.prepare());
      const asking = active.filter(({ request }) => request);
      const replies = asking.length > 0 ? actor(asking.flatMap(({ request }) => request ?? [])) : [];
      await runAll(asking, (run, place) => run.take(at(replies, place), asking.length));

      const over = active.filter(({ result, fault }) => result ?? fault);
      await Promise.all(over.map((run) => run.close()));
      active = active.filter((run) => !over.includes(run));
      for (const run of over) {
        if (run.result) results.set(run.entry, run.result);
        else if (run.fault) retry(run, run.fault);
      }
      if (over.length > 0) onEnded?.(results.size);
    }
  } finally {
    await Promise.all(active.map((run) => run.close()));
  }
  return entries.flatMap((entry) => results.get(entry) ?? []);
}

/** A remote actor's context length is unknown, and shows only when it refuses a prompt. */
export function contextFor({ rules }: EnvironmentClient, context: number): number {
  return rules.actor ? Infinity : context;
}
