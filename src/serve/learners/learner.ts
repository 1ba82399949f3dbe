// One named learner: its replies, and what it learns from feedback on them.

import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { range } from "es-toolkit";
import { countsOf, type Example, type LearnerSnapshot } from "../../core/learner.js";
import { trainsWeights } from "../../core/plan.js";
import { type ChatLine, chatRows } from "../../core/rows.js";
import type { Dtype, Engine } from "../../engines/contract.js";
import { baseOf } from "../../hub/models.js";
import { SteppingLearner, TENSORS } from "../../learn/stepping.js";
import { writeHandOver } from "../../store/exports.js";
import type { LearnerFolder } from "../../store/learners/folder.js";
import type { FeedbackRecord, LearnerRecord } from "../../store/learners/records.js";
import { digest } from "../../support/files/hash.js";
import type { Job } from "../../support/job.js";
import { at } from "../../support/lists.js";
import { shuffled } from "../../support/random.js";
import { count, counted, shown } from "../../support/words.js";
import type { Chat, Completion } from "../choice.js";
import { RequestError } from "../errors.js";
import type { Slot } from "../host.js";
import { checkMayFit, clipped, type Listener, type ServedModel, tooLong } from "../model.js";
import type { ServedLearnerConfig } from "./config.js";
import { type Feedback, type KeptReply, lineOf, scoreOf, standingFeedback, taskOf } from "./feedback.js";

/** The latest correction of each prompt is kept for replay, for up to this many prompts. */
const KEPT_CORRECTIONS = 64;
const QUESTION_CHARACTERS = 500;
/** Room for a reply that is somewhat longer than those it is compared with. */
const SPARE_TOKENS = 16;
/** So that a change of any size is kept whole. */
const STORED_AS: Dtype = "float32";

/** states/T/snapshot.json */
interface ServedSnapshot extends Omit<LearnerSnapshot, "steps"> {
  corrections: ChatLine[];
}

export interface LearnerContext {
  model: ServedModel;
  config: ServedLearnerConfig;
  /** The served state's folder. */
  folder: string;
  job: Job;
}

function costOf({ promptTokens, completionTokens, seconds }: Completion) {
  return { tokens: promptTokens + completionTokens, deviceSeconds: seconds };
}

/** Callers must hold the write lock during `learn`, and the read lock during `answer`. */
export class ServedLearner implements Slot {
  /** Not its name, which a later learner may have once this one is deleted. */
  private readonly cacheSalt = randomUUID();

  private constructor(
    private readonly folder: LearnerFolder,
    private readonly record: LearnerRecord,
    private readonly context: LearnerContext,
    private readonly history: FeedbackRecord[],
    private snapshot: ServedSnapshot,
    /** The ids of the replies that are kept, oldest first. */
    private readonly replies: string[],
  ) {}

  static async open(folder: LearnerFolder, record: LearnerRecord, context: LearnerContext): Promise<ServedLearner> {
    const fresh = { memory: context.model.stateless.memory, corrections: [] };
    // Until the learner is made, whatever is in its folder is a user's.
    if (!folder.exists) return new ServedLearner(folder, record, context, [], fresh, []);
    const history = await folder.repair(context.job);
    const snapshot = history.length > 0 ? await folder.readSnapshot<ServedSnapshot>(history.length) : fresh;
    const replies = (await folder.readCosts()).slice(-context.model.settings.limits.keptReplies).map(({ id }) => id);
    return new ServedLearner(folder, record, context, history, snapshot, replies);
  }

  get name(): string {
    return this.record.name;
  }

  async saved(): Promise<string | undefined> {
    const latest = this.history.at(-1);
    if (!latest) return undefined;
    await this.folder.checkState(latest, this.context.job);
    return join(this.folder.state(latest.t), TENSORS);
  }

  private get slot(): Slot | null {
    return trainsWeights(this.context.config.setup) ? this : null;
  }

  async answer(id: string, chat: Chat, listener: Listener): Promise<Completion> {
    const { folder, replies } = this;
    const { model } = this.context;
    const t = this.history.length;
    // Until it has learned, it is decoded together with the served state.
    const completion = await model.complete(
      chat,
      { slot: t > 0 ? this.slot : null, memory: this.snapshot.memory, cacheSalt: this.cacheSalt },
      listener,
    );
    const { choices } = completion;
    const kept: KeptReply = { chat, choices: choices.map(({ output, tokens }) => ({ output, tokens })), t };
    await folder.addCost({ id, time: new Date().toISOString(), ...costOf(completion) });
    await folder.keepReply(id, kept);
    replies.push(id);
    for (const old of replies.splice(0, replies.length - model.settings.limits.keptReplies))
      await folder.dropReply(old);
    return completion;
  }

  /** The stateless model gets the same request and seed, so that luck in sampling largely cancels. */
  private async measure(
    { chat, choices, t }: KeptReply,
    index: number,
    label: string,
  ): Promise<Pick<FeedbackRecord, "scores" | "measuring">> {
    const { model } = this.context;
    const { output, tokens } = at(choices, index);
    const score = (text: string): number => scoreOf(text, label, model.settings.scorer, chat.schema);
    const scored = (other: string) => ({ stateful: score(output), stateless: score(other), statelessOutput: other });
    if (t === 0) return { scores: scored(output) };
    // Under the exact scorer, a reply that runs past both of these is wrong however it ends.
    const enough = Math.max(tokens.length, 2 * (await model.tokenizer.encodeOnce(label)).length) + SPARE_TOKENS;
    const isCut = model.settings.scorer === "exact" && !chat.schema && !chat.templateSettings;
    const maxTokens = isCut ? Math.min(chat.maxTokens ?? enough, enough) : chat.maxTokens;
    const other = await model.complete(
      { ...chat, samples: index + 1, maxTokens },
      { ...model.stateless, cacheSalt: this.cacheSalt },
    );
    return { scores: scored(at(other.choices, index).output), measuring: costOf(other) };
  }

  private async exampleOf(line: ChatLine): Promise<Example> {
    const { tokenizer, context } = this.context.model;
    const rows = this.slot && line.label ? await chatRows(line, tokenizer, this.snapshot.memory) : [];
    const longest = Math.max(0, ...rows.map(({ tokens }) => tokens.length));
    if (longest > context) throw tooLong(longest, context, "messages and answer");
    return { ...line, period: "feedback", rows };
  }

  /** Takes its steps and saves the result. If it fails, only the engine's slot has changed. */
  private async train(
    example: Example,
    schema: object | undefined,
    entry: Omit<FeedbackRecord, "steps">,
  ): Promise<void> {
    const { model, config, folder, job } = this.context;
    const { method } = config;
    const { tokenizer, context, host } = model;
    const loaded = (engine: Engine) => ({ engine, tokenizer, context, folder });
    const anchoring = await config.anchorsFor(loaded(await host.lend(null)));
    const engine = await host.lend(this.slot);
    const answerTokens = (await tokenizer.encodeOnce(example.label)).length;
    const { memory, scratch, corrections } = this.snapshot;
    const before = this.history.flatMap(({ steps }) => steps);
    const learner = new SteppingLearner({
      method,
      config: { ...config, label: this.name, anchoring },
      loaded: loaded(engine),
      task: taskOf(example, model.settings.scorer, schema),
      examples: [example],
      maxNewTokens: 2 * answerTokens + SPARE_TOKENS,
      snapshot: { steps: before, memory, scratch },
      job,
    });

    // A new answer to the same prompt takes the old one's place.
    const earlier = corrections.filter(({ id }) => id !== example.id);
    for (const step of range(config.schedule.steps)) {
      const replayed = shuffled(earlier, "replay", entry.t, step).slice(0, config.rows - 1);
      await learner.learn([example, ...(await Promise.all(replayed.map((line) => this.exampleOf(line))))]);
    }

    const steps = learner.snapshot.steps.slice(before.length);
    const shortfall = method.remembers && method.shortfall?.(countsOf(steps), steps);
    const { rows: _, served: __, ...line } = example;
    const kept = config.rows > 1 ? [...earlier, line].slice(-KEPT_CORRECTIONS) : [];
    const snapshot = { memory: learner.snapshot.memory, scratch: learner.snapshot.scratch, corrections: kept };
    const record = { ...entry, steps, ...(shortfall && { shortfall }) };
    const save = async (state: string): Promise<void> => {
      if (!this.slot) return;
      await learner.save(state);
      const request = { dtype: STORED_AS, link: false, base: baseOf(this.record.model) };
      const write = (into: string) => engine.exportCheckpoint({ ...request, folder: into });
      await writeHandOver(join(state, "model"), write, this.record.model.template);
    };
    await this.folder.commit(record, snapshot, save, job);
    this.history.push(record);
    this.snapshot = snapshot;
  }

  /** A call that is made again, as after a lost connection, gets the first one's result. */
  async learn(feedback: Feedback): Promise<{ record: FeedbackRecord; isRepeat: boolean }> {
    const { model } = this.context;
    const { id, index, answer, reward } = feedback;
    const key = digest([id, index, answer, reward, feedback.text]).slice(0, 32);
    const known = standingFeedback(this.history, key);
    if (known) return { record: known, isRepeat: true };

    const reply = await this.folder.readReply<KeptReply>(id);
    if (!reply) {
      const kept = `Only its latest ${count(model.settings.limits.keptReplies)} can get feedback (limits.keptReplies).`;
      throw new RequestError(404, "reply_not_found", `${this.name} has no reply ${shown(id)}. ${kept}`, "id");
    }
    const { chat, choices } = reply;
    const choice = choices[index];
    if (!choice)
      throw new RequestError(400, "invalid_value", `The reply has ${counted(choices.length, "choice")}.`, "index");
    if (answer) await checkMayFit(answer, model, "messages and answer");
    const text = feedback.text && clipped(feedback.text, model.context);
    const line = lineOf(chat, choice.output, answer, model);
    const example = await this.exampleOf(line);
    const measured = line.label && feedback.measure ? await this.measure(reply, index, line.label) : {};
    const scored = line.label ? scoreOf(choice.output, line.label, model.settings.scorer, chat.schema) : undefined;
    const served = { ...choice, reward: reward ?? scored, feedback: text };
    const question = chat.messages.at(-1)?.content.slice(0, QUESTION_CHARACTERS) ?? "";
    const entry = {
      t: this.history.length + 1,
      time: new Date().toISOString(),
      id,
      ...(index > 0 && { index }),
      key,
      prompt: line.id,
      question,
      output: choice.output,
      answer,
      reward,
      text,
      ...measured,
    };
    await model.host.withRestarts(() =>
      this.train({ ...example, served }, chat.schema, entry).catch(async (error) => {
        await this.leaveEngine();
        throw error;
      }),
    );
    return { record: at(this.history, entry.t - 1), isRepeat: false };
  }

  async leaveEngine(): Promise<void> {
    if (this.slot) await this.context.model.host.drop(this.slot);
  }
}
