// Self-distillation from feedback: each answer is retold by the same model, shown a better one or what was wrong.

import { group } from "d3-array";
import { maxBy, sumBy } from "es-toolkit";
import { z } from "zod";
import { saidIn } from "../../core/chat/messages.js";
import { stretchesOf } from "../../core/episodes/history.js";
import type { HintValues } from "../../core/task.js";
import type { TrainingRow } from "../../engines/contract.js";
import { at } from "../../support/lists.js";
import { adapterSettings } from "../adapters.js";
import { type Hinted, hintedTurns, sampleKey, teacherRewards, turnsOf } from "../data/episodes.js";
import {
  asTeacher,
  hint,
  type Pass,
  passOf,
  TEACHER_RATE,
  teacherRate,
  topTokens,
  withTargets,
  withTeacher,
} from "../losses/distillation.js";
import { DIVERGENCES, diverged } from "../losses/divergence.js";
import type { JudgedRollout, Method, Sample, StepContext } from "../method.js";
import { feedbackOn } from "../reflection/feedback.js";

/** From this mean reward, a teacher that is no better has only run out of things to teach. */
const SOLVED = 0.9;

export const sdpoSettings = adapterSettings(1e-5, 32).extend({
  method: z
    .literal("sdpo")
    .describe("Self-distillation into adapters, from the same model shown an answer that succeeded, or feedback."),
  samples: z.int().positive().default(8).describe("Answers per row."),
  temperature: z.number().positive().default(1).describe("Of those answers, and of the teacher's."),
  success: z.number().positive().max(1).default(0.5).describe("The reward from which an answer has succeeded."),
  hint: hint.describe("Follows the teacher's last message, with another answer that succeeded. Plain text has none."),
  feedback: z
    .string()
    .regex(/\{(?:feedback|answer)\}/, "must have {feedback} or {answer}")
    .nullable()
    .default("Feedback on an earlier reply to this:\n{feedback}\n\nNow give your own reply.")
    .describe(
      "In its place where no other answer succeeded. `{answer}` is the right one. With null, such an answer adds no loss.",
    ),
  feedbackTokens: z
    .int()
    .min(8)
    .default(256)
    .describe("Longer feedback loses its middle, and so do an episode's replies."),
  divergence: z
    .enum(DIVERGENCES)
    .default("jensen-shannon")
    .describe(
      "Between the student and the teacher. For detailed feedback, the method's authors use reverse-kl with topK 20.",
    ),
  topK: topTokens
    .default(100)
    .describe("How many of the student's likeliest tokens are compared at each position. The rest count as one."),
  teacherRate: teacherRate.default(0).describe(`${TEACHER_RATE}.`),
});

type Settings = z.output<typeof sdpoSettings>;
type Context = StepContext<Settings>;

/** The answers to one row whose teacher is shown the same. */
interface Lesson extends Hinted {
  answers: Sample[];
  isFromFeedback: boolean;
}

async function lessonsOf(attempt: JudgedRollout, { settings, tokenizer }: Context): Promise<Lesson[]> {
  const { example, samples } = attempt;
  const succeeded = samples.filter(
    ({ reward, output, trajectory }) =>
      (trajectory ? !trajectory.failure : reward >= settings.success) && saidIn(output),
  );
  // An episode whose opening outgrew the context has no turn to teach.
  const hinted = samples
    .filter(({ tokens }) => tokens.length > 0)
    .flatMap((answer): { answer: Sample; shown: HintValues }[] => {
      const other = maxBy(
        succeeded.filter((sample) => sample !== answer),
        ({ reward }) => reward,
      );
      if (other) return [{ answer, shown: { output: other.output } }];
      return settings.feedback ? [{ answer, shown: { feedback: feedbackOn(answer, example) } }] : [];
    });
  const brief = (text: string): Promise<string> => tokenizer.shorten(text, settings.feedbackTokens);
  return Promise.all(
    [...group(hinted, ({ shown }) => JSON.stringify(shown)).values()].map(async (same) => {
      const { output, feedback = "" } = at(same, 0).shown;
      const isFromFeedback = output === undefined;
      const shown = { output: output && example.case ? await brief(output) : output, feedback: await brief(feedback) };
      const template = (isFromFeedback && settings.feedback) || settings.hint;
      return { attempt, template, shown, answers: same.map(({ answer }) => answer), isFromFeedback };
    }),
  );
}

function answersIn(lessons: Lesson[]): number {
  return sumBy(lessons, ({ answers }) => answers.length);
}

/** The teacher answers each of its prompts once, which counts for every answer that it teaches there. */
async function teacherRewardOf(lessons: Lesson[], { settings, ...context }: Context): Promise<number> {
  const rewards = await teacherRewards(lessons, context, settings.temperature, asTeacher(settings));
  return sumBy(lessons, (lesson) => lesson.answers.length * (rewards.get(lesson) ?? 0)) / answersIn(lessons);
}

/** The student's and the teacher's row for each stretch of turns, with the same replies as their targets. */
async function passesOf(lesson: Lesson, total: number, context: Context) {
  const { attempt, answers } = lesson;
  const passes: { student: Pass; teacher: Pass; share: number }[] = [];
  // Equal answers share a pass.
  for (const same of group(answers, (answer) => sampleKey(attempt, answer)).values()) {
    const turns = turnsOf(attempt, at(same, 0));
    const hinted = await hintedTurns(lesson, at(same, 0), context);
    const share = (same.length * (attempt.example.weight ?? 1)) / total;
    for (const stretch of stretchesOf(turns, hinted))
      passes.push({ student: passOf(turns.slice(...stretch)), teacher: passOf(hinted.slice(...stretch)), share });
  }
  return passes;
}

/** Rows with the gradient of the mean divergence over the answers' tokens, and how far their loss is from that mean. */
async function distil(lessons: Lesson[], context: Context): Promise<{ rows: TrainingRow[]; lossOffset: number }> {
  const { settings, engine } = context;
  const { topK, divergence } = settings;
  const total = sumBy(lessons, ({ answers }) => sumBy(answers, ({ tokens }) => tokens.length));
  const passes = (await Promise.all(lessons.map((lesson) => passesOf(lesson, total, context)))).flat();
  const student = await engine.scoreTop(
    passes.map((pass) => pass.student),
    topK,
  );
  const teacher = await engine.score(
    passes.map((pass, row) => withTargets(pass.teacher, at(student, row).tokens)),
    asTeacher(settings),
  );
  let lossOffset = 0;
  const rows = passes.map(({ student: pass, share }, row) => {
    const { tokens: likeliest, logprobs } = at(student, row);
    const weights = new Float32Array(likeliest.length);
    for (let start = 0; start < weights.length; start += topK) {
      const atPosition = (values: Float32Array): Float32Array => values.subarray(start, start + topK);
      const term = diverged(divergence, atPosition(logprobs), atPosition(at(teacher, row)));
      weights.set(
        term.weights.map((weight) => share * weight),
        start,
      );
      lossOffset -=
        share * term.value +
        sumBy([...atPosition(weights).entries()], ([token, weight]) => weight * at(logprobs, start + token));
    }
    const { tokens, targets } = withTargets(pass, likeliest);
    return { tokens, targets: { ...targets, weights } };
  });
  return { rows, lossOffset };
}

export const sdpo: Method<Settings> = {
  ...withTeacher,
  needs: "rewards",
  episodes: "attempts",
  served: {
    takes: ["answer", "text"],
    because: "learns from a teacher that is shown words",
    defaults: { rank: 8, learningRate: 3e-4, epochs: 2, samples: 2 },
  },
  schedule(settings, rows, problem) {
    if (settings.samples === 1 && !settings.feedback)
      problem("samples", "is 1 and feedback is null, so no answer could have a teacher. Raise it, or give feedback.");
    return withTeacher.schedule(settings, rows);
  },
  async step(context) {
    const { batch, settings, attempt } = context;
    const { samples, temperature, hint, feedback, feedbackTokens } = settings;
    // A token is at least a character.
    const spare = Math.max(hint.length, feedback?.length ?? 0) + feedbackTokens;
    const attempts = await attempt(batch, { samples, temperature, spare });
    const lessons = (await Promise.all(attempts.map((rollout) => lessonsOf(rollout, context)))).flat();
    const fromFeedback = answersIn(lessons.filter(({ isFromFeedback }) => isFromFeedback));
    const counts = {
      answers: sumBy(attempts, ({ samples }) => samples.length),
      fromSuccess: answersIn(lessons) - fromFeedback,
      fromFeedback,
    };
    if (lessons.length === 0) return { counts };
    const canJudge = batch.every(({ served, label }) => !served || label);
    const teacher = canJudge && { teacherReward: await teacherRewardOf(lessons, context) };
    return { counts, ...teacher, ...(await distil(lessons, context)) };
  },
  shortfall(_, steps) {
    const taught = steps.filter(({ teacherReward }) => teacherReward !== undefined);
    if (taught.length === 0) return "no answer succeeded, and feedback is null. Give feedback, or lower success";
    return taught.every(({ reward = 0, teacherReward = 0 }) => teacherReward <= reward && reward < SOLVED)
      ? "the teacher never earned more than the student. Try another hint or feedback"
      : undefined;
  },
};
