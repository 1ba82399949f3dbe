// Held-out questions by a writer. Their prompt, and so their seeds, are not those of its study material.

import { compact, difference } from "es-toolkit";
import type { Assignment, WriterPrompt } from "../../core/generate/writer.js";
import { stemsOf } from "../../core/retrieval/terms.js";
import type { Statement } from "../../core/statements.js";
import { standsIn } from "../scoring/contains.js";
import { termsOf } from "../scoring/terms.js";
import { isGroundedQuestion } from "./grounding.js";
import type { Question } from "./question.js";

/** Replies to each statement, of which the first that passes the checks is kept. */
const TRIES = 3;
const MOST_ANSWER_TERMS = 8;
const ANSWER = /^\W*Answer[*_]*:[*_ ]*(.+?)[ .]*$/im;
const QUESTION = /^\W*Question[*_]*:[*_ ]*(.+?) *$/im;

const PROMPT: WriterPrompt = {
  instruction:
    "Copy a short fact from the sentence: a figure, a name or a few words. Then write a quiz question that has this answer and names the document's subject.",
  examples: [
    {
      title: "Orrin Freight, annual report for fiscal 2009",
      sentence: "Fuel costs fell by $18 million as we retired older trucks.",
      reply: "Answer: $18 million\nQuestion: How far did fuel costs fall at Orrin Freight in fiscal 2009?",
    },
    {
      title: "Lindow Library rules",
      sentence: "Rare maps may be viewed only in the Garnet Room.",
      reply: "Answer: Garnet Room\nQuestion: Where can rare maps be viewed at Lindow Library?",
    },
    {
      title: "Pallas Mills, annual report for fiscal 2013",
      sentence: "Export orders grew, helped by a weaker peso and shorter delivery times.",
      reply:
        "Answer: weaker peso\nQuestion: Besides shorter delivery times, what helped Pallas Mills' export orders in fiscal 2013?",
    },
  ],
};

export function questionAssignment(period: string, statements: Statement[], seed: number): Assignment {
  return { name: `held-out questions for ${period}`, prompt: PROMPT, statements, samples: TRIES, seed };
}

/** The answer must be short, stand in the sentence, and have a word that neither the question nor the title has. */
function checkedQuestion(reply: string, statement: Statement): Question | undefined {
  const { content_split: sentence, title, document } = statement;
  const [, answer = ""] = reply.match(ANSWER) ?? [];
  const [, question = ""] = reply.match(QUESTION) ?? [];
  const passes =
    isGroundedQuestion(question, statement) &&
    termsOf(answer).length <= MOST_ANSWER_TERMS &&
    standsIn(answer, sentence) &&
    difference(stemsOf(answer), stemsOf(`${question} ${title}`)).length > 0;
  return passes ? { document, question, answer } : undefined;
}

/** At most one question on each statement, in their order, and the share of the replies that the checks rejected. */
export function checkedQuestions(statements: Statement[], replies: string[][]) {
  const passed = statements.map((statement, place) =>
    compact((replies[place] ?? []).map((reply) => checkedQuestion(reply, statement))),
  );
  return {
    questions: passed.flatMap((tries) => tries.slice(0, 1)),
    rejected: 1 - passed.flat().length / replies.flat().length,
  };
}
