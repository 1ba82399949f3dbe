// Reflection in short calls: an attempt becomes a rule, of which the model writes only the condition.

import { intersection, uniq } from "es-toolkit";
import { z } from "zod";
import { saidIn } from "../../core/chat/messages.js";
import type { Example } from "../../core/learner.js";
import { afterSystem } from "../../core/memory.js";
import { promptOf } from "../../core/rows.js";
import { at } from "../../support/lists.js";
import type { JudgedRollout, MethodContext, StepContext } from "../method.js";
import type { ReflectorSettings } from "./reflector.js";
import { LEAST_SHORT_TOKENS } from "./short-calls.js";

const TRIES = 3;
const ANSWER_TOKENS = 32;
/** Enough to tell the words of the prompt's template from a row's own. */
const COMPARED_ROWS = 8;
const STEM = 4;
const GRAMMAR = new Set(
  "that this with from have were they their there which what when about into been will".split(" "),
);

export const shortCalls = z
  .boolean()
  .optional()
  .describe(
    "Asks the reflecting model for one short field at a time. By default an endpoint never is, and the chain's own " +
      "model is once its whole replies can't be used.",
  );

interface Settings {
  shortCalls?: boolean | undefined;
  reflector: ReflectorSettings;
}

export function checkShortCalls({ shortCalls, reflector }: Settings, problem: MethodContext["problem"]): void {
  if (shortCalls && reflector.maxTokens < LEAST_SHORT_TOKENS)
    problem(
      "shortCalls",
      `needs a reflector.maxTokens of ${LEAST_SHORT_TOKENS}, but it is ${reflector.maxTokens}. Raise it.`,
    );
}

/** Whether short calls may take the place of a whole reply that couldn't be used. */
export function mayUseShortCalls({ shortCalls, reflector }: Settings): boolean {
  return shortCalls ?? (!reflector.endpoint && reflector.maxTokens >= LEAST_SHORT_TOKENS);
}

/** Ends a shortfall that unusable replies caused. */
export const UNUSABLE_ADVICE =
  "Try shortCalls: true, more reflector.maxTokens, or a larger model as reflector.endpoint";

const segmenter = new Intl.Segmenter("en", { granularity: "word" });

/** The stems of the words that can name a subject. */
export function stemsOf(text: string): string[] {
  // The segmenter slows down on a long text.
  const pieces = text.toLowerCase().match(/[\p{L}\p{M}\p{N}]{1,200}/gu) ?? [];
  const words = pieces.flatMap((piece) =>
    /^[a-z\d]+$/.test(piece) ? piece : Array.from(segmenter.segment(piece), ({ segment }) => segment),
  );
  return uniq(
    words.filter((word) => !/^[a-z]{1,3}$/.test(word) && !GRAMMAR.has(word)).map((word) => word.slice(0, STEM)),
  );
}

export function caseText(example: Example): string {
  return afterSystem(promptOf(example))
    .map(({ content }) => content)
    .join("\n");
}

/** Whether the clause uses a word of the case that not all cases have, and doesn't just say one thing again and again. */
export function isAbout(clause: string, text: string, others: string[]): boolean {
  const stems = stemsOf(text);
  const common = new Set(others.map(stemsOf).reduce((shared, other) => intersection(shared, other), stems));
  const distinctive = stems.filter((stem) => !common.has(stem));
  const words = clause.toLowerCase().match(/[\p{L}\p{N}]+/gu) ?? [];
  const isVaried = uniq(words).length > words.length / 2;
  return isVaried && (distinctive.length === 0 || intersection(stemsOf(clause), distinctive).length > 0);
}

/** For each attempt, such as `Answer "up" when the case is about pumps.` Undefined where no try was about its row. */
export async function rulesFrom(
  attempts: JudgedRollout[],
  { settings, examples, tokenizer, short }: StepContext<Settings>,
): Promise<(string | undefined)[]> {
  const brief = async (text: string): Promise<string> =>
    tokenizer.asPlainText(await tokenizer.shorten(text.replace(/\s+/g, " ").trim(), ANSWER_TOKENS));
  const shown = (example: Example): Promise<string> =>
    tokenizer.shorten(caseText(example), settings.reflector.rowTokens);
  const others = await Promise.all(examples.slice(0, COMPARED_ROWS).map(shown));
  const asked = await Promise.all(
    attempts.map(async ({ example, samples }) => {
      const { output, feedback } = at(samples, 0);
      const text = await shown(example);
      const answer = await brief(example.label);
      const request = [
        `An assistant answered "${await brief(saidIn(output))}" to this case.`,
        `Case: ${text}`,
        `The right answer: ${answer}`,
        ...(feedback
          ? [`Feedback: ${tokenizer.asPlainText(await tokenizer.shorten(feedback, settings.reflector.rowTokens))}`]
          : []),
        "\nWhat is the case about? Reply in a few words.",
      ].join("\n");
      const start = `Answer "${answer}" when the case is about`;
      // Shown the answers, a small model may talk of nothing else, so later tries have the case alone.
      const again = {
        request: `${text}\n\nWhat is the text above about? Reply in a few words.`,
        start: "The text is about",
      };
      return { text, answer, first: { request, start }, again, rule: undefined as string | undefined };
    }),
  );
  for (let tried = 0, open = asked; tried < TRIES && open.length > 0; tried++) {
    const sentences = open.map(({ first, again }) => (tried === 0 ? first : again));
    for (const [place, clause] of (await short.finish(sentences, tried > 1)).entries()) {
      const draft = at(open, place);
      // A clause that quotes the answer has turned from the case to the task, and one that ends in a colon is unfinished.
      if (isAbout(clause, draft.text, others) && !clause.includes(`"${draft.answer}`) && !clause.endsWith(":"))
        draft.rule = `${draft.first.start} ${tokenizer.asPlainText(clause)}.`.replace(/([.!?]["”])\.$/, "$1");
    }
    open = open.filter(({ rule }) => !rule);
  }
  return asked.map(({ rule }) => rule);
}
