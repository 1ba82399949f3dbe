// prompt.template: a chat template that the user gives in place of the model's.
import { isEqual } from "es-toolkit";
import { QUESTION } from "../core/chat/chat-template.js";
import type { Message } from "../core/chat/messages.js";
import type { ChatTokenizer } from "../core/chat/tokenizer.js";
import { InputError } from "../support/errors.js";
import { readText } from "../support/files/text-files.js";
import { LIMITS } from "../support/limits.js";
import { resolveFrom } from "../support/places.js";
import type { Problems } from "../support/problems.js";
import { shown } from "../support/words.js";
import type { PromptSettings } from "../tasks/filings/prepare/prompt.js";

const JINJA = /\{[{%]/;

/** A file is read now, so that the run keeps the text and no longer depends on the file. */
export async function readUserTemplate(prompt: PromptSettings, home: string, problems: Problems): Promise<void> {
  const setting = prompt.template;
  if (setting === undefined || JINJA.test(setting)) return;
  delete prompt.template;
  await problems.catching(["prompt", "template"], async () => {
    if (/[{\n]/.test(setting))
      throw new InputError(`${shown(setting)} isn't Jinja. Loop over messages, as in {% for message in messages %}.`);
    const path = resolveFrom(home, setting);
    const text = await readText(path, undefined, LIMITS.recipeBytes);
    if (!JINJA.test(text)) throw new InputError(`${path} isn't a Jinja template: it has no {{ or {%.`);
    // As Jinja reads line ends.
    prompt.template = text.replaceAll("\r\n", "\n");
  });
}

/** Refuses a template whose prompt at inference would differ from the start of a training row. */
export async function checkUserTemplate(tokenizer: ChatTokenizer): Promise<void> {
  if (tokenizer.recipeTemplate === undefined) return;
  const fault = (what: string): InputError => new InputError(`prompt.template ${what}`);
  const question: Message = { ...QUESTION, content: "Which way?" };
  const answer: Message = { role: "assistant", content: "down" };
  const prompt = tokenizer.renderPrompt([question]);
  const whole = tokenizer.template.render([question, answer], false);
  if (!prompt.includes(question.content)) throw fault("leaves out the user's message. Write each message's content.");
  if (!whole.slice(whole.lastIndexOf(question.content)).includes(answer.content))
    throw fault("leaves out the assistant's message. Write each message's content.");
  const { text } = tokenizer.template.turn([question, answer]);
  const asked = await tokenizer.encodeOnce(prompt);
  const trained = await tokenizer.encodeOnce(prompt + text);
  if (isEqual(asked, trained.slice(0, asked.length))) return;
  throw fault(
    `ends its prompt with ${shown(prompt.slice(-12))}, whose last token changes once an answer follows. End the prompt ` +
      'before any white space, as in "Answer:", and write the space before the answer itself.',
  );
}
