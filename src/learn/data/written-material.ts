// A writer's questions and rewrites, as study material. They are written once, before the phase's first step.

import { uniq } from "es-toolkit";
import { questionIn } from "../../core/chat/messages.js";
import type { WriterPrompt } from "../../core/generate/writer.js";
import type { Example, UsedResult } from "../../core/learner.js";
import type { PlannedWriter, Training } from "../../core/plan.js";
import { stemsOf } from "../../core/retrieval/terms.js";
import type { Statement } from "../../core/statements.js";
import type { PreparedTask } from "../../core/task.js";
import type { EvaluationContext } from "../../evaluate/context.js";
import { writeOnce } from "../../store/run/written.js";
import type { JobEvent } from "../../support/job.js";
import { count, counted, listed, percent } from "../../support/words.js";
import {
  areNearlyEqual,
  givesAmountAway,
  isGroundedQuestion,
  isGroundedRewrite,
} from "../../tasks/documents/grounding.js";

const BAKERY = {
  title: "Norvale Foods, annual report for fiscal 2011",
  sentence: "Our bakery sales rose 12% to $340 million, mainly because of new stores in Portugal.",
};
const LEAVE = {
  title: "Harbour Clinic staff handbook",
  sentence: "Requests for leave must be sent to the ward manager ten days ahead.",
};
const MARGIN = {
  title: "Tessel Motors, annual report for fiscal 2008",
  sentence: "The decrease in margin was due to higher steel prices and a strike at the Dunmore plant.",
};
const SCHEDULER = {
  title: "Kestrel 4.2 release notes",
  sentence: "We replaced the old scheduler with Quill, which starts jobs in under 5 seconds.",
};

const QUESTION_PROMPT: WriterPrompt = {
  instruction:
    "Write one short question that the sentence answers. Name the document's subject in the question. Do not put the answer in the question.",
  examples: [
    { ...BAKERY, reply: "By how much did Norvale Foods' bakery sales rise in fiscal 2011?" },
    { ...LEAVE, reply: "At Harbour Clinic, who must requests for leave be sent to?" },
    { ...MARGIN, reply: "Why did Tessel Motors' margin decrease in fiscal 2008?" },
    { ...SCHEDULER, reply: "What replaced the old scheduler in Kestrel 4.2?" },
  ],
};

const REWRITE_PROMPT: WriterPrompt = {
  instruction: "Say the sentence again in other words. Keep every figure and name, and add nothing.",
  examples: [
    { ...BAKERY, reply: "New stores in Portugal were the main reason why bakery sales grew 12%, to $340 million." },
    { ...LEAVE, reply: "The ward manager must get a request for leave ten days in advance." },
    { ...SCHEDULER, reply: "Quill, which starts jobs in less than 5 seconds, took the old scheduler's place." },
  ],
};

type Material = Required<Pick<Example, "questions" | "rewrites">>;

export interface WrittenMaterial {
  /** By period, and then by statement's id. */
  byPeriod: Map<string, Map<string, Material>>;
  used: UsedResult[];
}

/** The content words of the held-out questions that a writer wrote, by document. A user's questions are never read. */
async function testQuestionsOf(period: string, task: PreparedTask): Promise<Map<string | undefined, string[][]>> {
  const byDocument = new Map<string | undefined, string[][]>();
  if (task.scoring({ period, kind: "eval" }).questions !== "writer") return byDocument;
  for (const kind of ["eval", "validation"] as const) {
    if (!task.summary({ period, kind })) continue;
    for await (const line of task.cases({ period, kind })) {
      if (!("messages" in line)) continue;
      byDocument.set(line.document, [...(byDocument.get(line.document) ?? []), stemsOf(questionIn(line.messages))]);
    }
  }
  return byDocument;
}

async function materialOf(period: string, writer: PlannedWriter, context: EvaluationContext) {
  const { task, recipe } = context;
  const statements: Statement[] = [];
  for await (const line of task.cases({ period, kind: "statements" })) statements.push(line as Statement);
  const ask = (kind: keyof Material, prompt: WriterPrompt) =>
    writeOnce(
      writer,
      { name: `${kind} for ${period}`, prompt, statements, samples: writer[kind], seed: recipe.seed },
      context,
    );
  const { replies: questions, ...spentOnQuestions } = await ask("questions", QUESTION_PROMPT);
  const { replies: rewrites, ...spentOnRewrites } = await ask("rewrites", REWRITE_PROMPT);

  const tests = await testQuestionsOf(period, task);
  // Another document's question is told apart by little more than its year, so only the very same words count there.
  const wordings = new Set([...tests.values()].flat().map((words) => words.toSorted().join()));
  function isTested(question: string, { document }: Statement): boolean {
    const words = stemsOf(question);
    return (
      wordings.has(words.toSorted().join()) || (tests.get(document) ?? []).some((test) => areNearlyEqual(words, test))
    );
  }

  const byStatement = new Map<string, Material>();
  const passed = { questions: 0, rewrites: 0 };
  let tested = 0;
  for (const [place, statement] of statements.entries()) {
    const sound = (questions[place] ?? []).filter(
      (question) => isGroundedQuestion(question, statement) && !givesAmountAway(question, statement),
    );
    const untested = sound.filter((question) => !isTested(question, statement));
    const faithful = (rewrites[place] ?? []).filter((rewrite) => isGroundedRewrite(rewrite, statement));
    passed.questions += sound.length;
    passed.rewrites += faithful.length;
    tested += sound.length - untested.length;
    byStatement.set(statement.id, { questions: uniq(untested), rewrites: uniq(faithful) });
  }
  return { byStatement, passed, tested, used: [spentOnQuestions, spentOnRewrites] };
}

function summaryOf(
  period: string,
  writer: PlannedWriter,
  { byStatement, passed, tested }: Awaited<ReturnType<typeof materialOf>>,
): JobEvent {
  const shares = (["question", "rewrite"] as const).flatMap((noun) => {
    const asked = byStatement.size * writer[`${noun}s`];
    return asked > 0 ? `${percent(1 - passed[`${noun}s`] / asked)} of ${counted(asked, noun)}` : [];
  });
  const message = `Checks against the source rejected ${listed(shares)} that the writer wrote for ${period}`;
  if (passed.questions + passed.rewrites === 0) {
    const advice = `Name a larger writer, or raise writer.maxTokens, now ${writer.maxTokens}.`;
    return { type: "warning", message: `${message}, so only cues are studied. ${advice}` };
  }
  const dropped = tested > 0 ? `, and ${count(tested)} more resembled a held-out question` : "";
  return { type: "info", message: message + dropped };
}

/** Undefined without a writer. It may load one, so it comes before the phase's parent is loaded. */
export async function writtenMaterialOf(
  { writer, period, replayed }: Training,
  context: EvaluationContext,
): Promise<WrittenMaterial | undefined> {
  if (!writer || writer.questions + writer.rewrites === 0) return undefined;
  const written: WrittenMaterial = { byPeriod: new Map(), used: [] };
  for (const studied of [...replayed, period]) {
    const material = await materialOf(studied, writer, context);
    written.byPeriod.set(studied, material.byStatement);
    written.used.push(...material.used);
    if (studied === period && material.byStatement.size > 0) context.job.emit(summaryOf(period, writer, material));
  }
  return written;
}

/** Gives each statement's example its questions and rewrites. */
export function withWrittenMaterial(examples: Example[], written: WrittenMaterial | undefined): Example[] {
  if (!written) return examples;
  return examples.map((example) => ({
    ...example,
    ...written.byPeriod.get(example.period)?.get(example.id),
  }));
}
