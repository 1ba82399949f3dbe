// One named learner: its replies, and what it learns from feedback on them.

import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { omit, range } from "es-toolkit";
import { countsOf, type Example, type LearnerSnapshot } from "../../core/learner.js";
import type { Memory } from "../../core/memory.js";
import { trainsWeights } from "../../core/plan.js";
import { type ChatLine, chatRows } from "../../core/rows.js";
import type { Dtype, Engine } from "../../engines/contract.js";
import { baseOf } from "../../hub/models.js";
import { SteppingLearner, TENSORS } from "../../learn/stepping.js";
import { writeHandOver } from "../../store/exports.js";
import { type LearnerFolder, LOGGED_PREFIX } from "../../store/learners/folder.js";
import { type FeedbackRecord, isLearned, isStanding, type LearnerRecord } from "../../store/learners/records.js";
import { digest } from "../../support/files/hash.js";
import type { Job } from "../../support/job.js";
import { at } from "../../support/lists.js";
import { shuffled } from "../../support/random.js";
import { count, counted, shown } from "../../support/words.js";
import type { Chat, Completion } from "../choice.js";
import { type Continuation, continueTexts } from "../continuation.js";
import { RequestError } from "../errors.js";
import type { Slot } from "../host.js";
import { checkMayFit, clipped, type Listener, type Personal, type ServedModel, tooLong } from "../model.js";
import { configForLesson, type ServedLearnerConfig } from "./config.js";
import { type Feedback, isThumbUp, type KeptReply, lineOf, scoreOf, standingFeedback, taskOf } from "./feedback.js";
import { type Lesson, lineOfLesson } from "./lessons.js";
import { loggedReply } from "./logged.js";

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
  stateKey: string;
  job: Job;
}

export interface Learned {
  record: FeedbackRecord;
  isRepeat: boolean;
}

/** A learner between two lessons, apart from its tensors. */
interface Progress {
  history: FeedbackRecord[];
  snapshot: ServedSnapshot;
}

function costOf({ promptTokens, completionTokens, seconds }: Completion) {
  return { tokens: promptTokens + completionTokens, deviceSeconds: seconds };
}

/** Callers must hold the write lock during `learn`, and the read lock during `answer`. */
export class ServedLearner {
  /** Not its name, which its rebuilt self has too, and a later learner may have once this one is deleted. */
  private readonly cacheSalt = randomUUID();
  private readonly tensors: Slot = { name: this.cacheSalt, saved: () => this.savedTensors() };

  private constructor(
    private readonly folder: LearnerFolder,
    private readonly record: LearnerRecord,
    private readonly context: LearnerContext,
    private history: FeedbackRecord[],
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

  private async savedTensors(): Promise<string | undefined> {
    const latest = this.history.at(-1);
    if (!latest || !this.history.some(isLearned)) return undefined;
    await this.folder.checkState(latest, this.context.job);
    return join(this.folder.state(latest.t), TENSORS);
  }

  private get slot(): Slot | null {
    return trainsWeights(this.context.config.setup) ? this.tensors : null;
  }

  /** Until it has learned, it is decoded together with the served state. */
  private get personal(): Personal {
    const slot = this.history.some(isLearned) ? this.slot : null;
    return { slot, memory: this.snapshot.memory, cacheSalt: this.cacheSalt };
  }

  /** Nothing of it is kept, since feedback is on chats. */
  continueTexts(asked: Continuation, listener: Listener): Promise<Completion> {
    return continueTexts(this.context.model, asked, this.personal, listener);
  }

  async answer(id: string, chat: Chat, listener: Listener): Promise<Completion> {
    const { folder, replies } = this;
    const { model } = this.context;
    const t = this.history.filter(isLearned).length;
    const completion = await model.complete(chat, this.personal, listener);
    const { choices } = completion;
    const kept: KeptReply = {
      chat,
      choices: choices.map(({ output, tokens, finish }) => ({ output, tokens, finish })),
      t,
      stateKey: this.context.stateKey,
    };
    await folder.addCost({ id, time: new Date().toISOString(), ...costOf(completion) });
    await folder.keepReply(id, kept);
    replies.push(id);
    await folder.dropUntaught(replies.splice(0, replies.length - model.settings.limits.keptReplies), this.history);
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

  private async exampleOf(line: ChatLine, memory: Memory): Promise<Example> {
    const { tokenizer, context } = this.context.model;
    const rows = this.slot && line.label ? await chatRows(line, tokenizer, memory) : [];
    const longest = Math.max(0, ...rows.map(({ tokens }) => tokens.length));
    if (longest > context) throw tooLong(longest, context, "messages and answer");
    return { ...line, period: "feedback", rows };
  }

  /** Takes one lesson's steps. They depend on the lessons before it, and never on its number. */
  private async takeSteps(lesson: Lesson, { history, snapshot }: Progress, engine: Engine): Promise<Progress> {
    const { model, folder, job } = this.context;
    const { tokenizer, context, host, settings } = model;
    const { feedback, chat, choice } = lesson;
    const { memory, scratch, corrections } = snapshot;
    const line = lineOfLesson(lesson, model);
    const scored = line.label ? scoreOf(feedback.output, line.label, settings.scorer, chat.schema) : undefined;
    const served = choice && {
      ...omit(choice, ["finish"]),
      reward: feedback.reward ?? scored,
      feedback: feedback.text,
    };
    const example = { ...(await this.exampleOf(line, memory)), ...(served && { served }) };
    // A reply that was right needs no correcting.
    const config = feedback.approves ? this.context.config : configForLesson(this.context.config, example);
    const { method } = config;

    const loaded = (engine: Engine) => ({ engine, tokenizer, context, folder });
    const anchoring = await config.anchorsFor(loaded(await host.lend(null)));
    const answerTokens = (await tokenizer.encodeOnce(example.label)).length;
    const before = history.flatMap(({ steps }) => steps);
    const learner = new SteppingLearner({
      method,
      config: { ...config, label: this.name, anchoring },
      loaded: loaded(engine),
      task: taskOf(example, settings.scorer, chat.schema),
      examples: [example],
      maxNewTokens: 2 * answerTokens + SPARE_TOKENS,
      snapshot: { steps: before, memory, scratch },
      job,
    });

    // A new answer to the same prompt takes the old one's place.
    const earlier = corrections.filter(({ id }) => id !== example.id);
    const place = history.filter(isLearned).length + 1;
    for (const step of range(config.schedule.steps)) {
      const replayed = shuffled(earlier, "replay", place, step).slice(0, config.rows - 1);
      await learner.learn([example, ...(await Promise.all(replayed.map((line) => this.exampleOf(line, memory))))]);
    }

    const steps = learner.snapshot.steps.slice(before.length);
    const shortfall = method.remembers && method.shortfall?.(countsOf(steps), steps);
    const kept = config.rows > 1 ? [...earlier, { ...line, period: example.period }].slice(-KEPT_CORRECTIONS) : [];
    return {
      history: [...history, { ...feedback, steps, ...(shortfall && { shortfall }) }],
      snapshot: { memory: learner.snapshot.memory, scratch: learner.snapshot.scratch, corrections: kept },
    };
  }

  private async commit({ history, snapshot }: Progress, engine: Engine): Promise<void> {
    const save = async (state: string): Promise<void> => {
      if (!this.slot || !history.some(isLearned)) return;
      await engine.saveState(join(state, TENSORS));
      const request = { dtype: STORED_AS, link: false, base: baseOf(this.record.model) };
      const write = (into: string) => engine.exportCheckpoint({ ...request, folder: into });
      await writeHandOver(join(state, "model"), write, this.record.model.template);
    };
    await this.folder.commit(history.slice(this.history.length), snapshot, save, this.context.job);
    this.history = history;
    this.snapshot = snapshot;
  }

  /** Saves what `work` has learned. If it fails, the learner is as it was, so a restarted kernel can try again. */
  private train(work: (progress: Progress, engine: Engine) => Promise<Progress>): Promise<void> {
    const { host } = this.context.model;
    return host.withRestarts(async () => {
      try {
        const engine = await host.lend(this.slot);
        await this.commit(await work({ history: this.history, snapshot: this.snapshot }, engine), engine);
      } catch (error) {
        await this.leaveEngine();
        throw error;
      }
    });
  }

  /** Learns the part of another learner's history that is past its own, and saves once. */
  async catchUp(history: FeedbackRecord[], lessonOf: (feedback: FeedbackRecord) => Promise<Lesson>): Promise<void> {
    const missed = history.slice(this.history.length);
    if (missed.length === 0) return;
    await this.train(async (start, engine) => {
      let progress = start;
      const skip = (line: FeedbackRecord): Progress => ({ ...progress, history: [...progress.history, line] });
      for (const line of missed) {
        const feedback = omit(line, ["isRepeat", "shortfall"]);
        if (!isStanding(feedback)) progress = skip(feedback);
        else if (standingFeedback(progress.history, feedback.key))
          progress = skip({ ...feedback, steps: [], isRepeat: true });
        else progress = await this.takeSteps(await lessonOf(feedback), progress, engine);
      }
      return progress;
    });
  }

  /** A log is imported again whole, so each of its rows counts once, whatever came after it. */
  private importedBefore(key: string): FeedbackRecord | undefined {
    const known = this.history.find((feedback) => feedback.key === key);
    if (!known || isStanding(known)) return known;
    const message = `This was feedback ${known.t}, which was taken back. To teach it again, give it another id.`;
    throw new RequestError(409, "feedback_taken_back", message);
  }

  private async keptReply(id: string, index: number): Promise<KeptReply> {
    const reply = await this.folder.readReply<KeptReply>(id);
    if (!reply) {
      const { keptReplies } = this.context.model.settings.limits;
      const kept = `Only its latest ${count(keptReplies)} can get feedback (limits.keptReplies), less those that held a lesson that was taken back.`;
      throw new RequestError(404, "reply_not_found", `${this.name} has no reply ${shown(id)}. ${kept}`, "id");
    }
    if (index < reply.choices.length) return reply;
    throw new RequestError(400, "invalid_value", `The reply has ${counted(reply.choices.length, "choice")}.`, "index");
  }

  private checkApproved({ label, isCutOff }: ChatLine): void {
    const { method, settings } = this.context.config;
    const refuse = (reason: string) => new RequestError(400, "unusable_feedback", `${reason} Give answer.`, "reward");
    if (!label.trim()) throw refuse("The reply is empty, so there is nothing in it to learn.");
    if (isCutOff && !method.imitates)
      throw refuse(`The reply was cut off, and ${settings.method} would take it for a whole answer.`);
  }

  /**
   * A call that is made again, as after a lost connection, gets the first one's result. `onAccepted` is called once
   * the feedback can no longer be refused.
   */
  async learn(sent: Feedback, onAccepted: () => Promise<void>): Promise<Learned> {
    const { model, config } = this.context;
    const { index, answer, reward } = sent;
    const logged = sent.messages === undefined ? undefined : await loggedReply(sent, model);
    const id = logged?.id ?? sent.id ?? "";
    const key = digest([id, index, answer, reward, sent.text]).slice(0, 32);
    const known = logged ? this.importedBefore(key) : standingFeedback(this.history, key);
    if (known) return { record: known, isRepeat: true };

    const reply = logged?.reply ?? (await this.keptReply(id, index));
    const { chat } = reply;
    const choice = reply.choices[index];
    if (answer) await checkMayFit(answer, model, "messages and answer");
    const judgement = {
      output: choice?.output ?? "",
      answer,
      ...(isThumbUp(sent, config) && { approves: true as const }),
    };
    const feedback = {
      t: this.history.length + 1,
      time: new Date().toISOString(),
      id,
      ...(index > 0 && { index }),
      key,
      prompt: lineOf(chat, judgement, model).id,
      question: chat.messages.at(-1)?.content.slice(0, QUESTION_CHARACTERS) ?? "",
      ...judgement,
      reward,
      text: sent.text && clipped(sent.text, model.context),
    };
    const line = lineOfLesson({ feedback, chat, choice }, model);
    if (feedback.approves) this.checkApproved(line);
    await this.exampleOf(line, this.snapshot.memory);
    await onAccepted();

    if (logged) await this.folder.keepReply(id, reply);
    // A logged reply isn't this learner's, and one that is its own right answer would always win.
    // A reply from before a move would be compared with another state than its own.
    const isOfThisState = (reply.stateKey ?? this.context.stateKey) === this.context.stateKey;
    const isMeasured =
      sent.measure && isOfThisState && line.label && !id.startsWith(LOGGED_PREFIX) && !feedback.approves;
    const measured = isMeasured ? await this.measure(reply, index, line.label) : {};
    const lesson = { feedback: { ...feedback, ...measured }, chat, choice };
    await this.train((progress, engine) => this.takeSteps(lesson, progress, engine));
    return { record: at(this.history, feedback.t - 1), isRepeat: false };
  }

  async leaveEngine(): Promise<void> {
    if (this.slot) await this.context.model.host.drop(this.slot);
  }
}
