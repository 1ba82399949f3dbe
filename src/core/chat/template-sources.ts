// The templates that a model is prompted with: the recipe's, its own, or a plain one. Each rule here is written into the
// template itself, so that stock transformers follows it too once the template is handed on.
import { ChatTemplate, QUESTION } from "./chat-template.js";
import type { TokenizerFiles } from "./tokenizer-files.js";

type Tokens = Pick<TokenizerFiles, "names" | "special" | "start">;

const SUPPLIED = "{# Supplied by gainchain. #}\n";
const MARK = "gainchain_system";

const SYSTEM_IN_FIRST_TURN = `{% if messages[0].role == 'system' %}
{% if messages | length > 1 and messages[1].role == 'user' %}
{% set messages = [{'role': 'user', 'content': messages[0].content + '\\n\\n' + messages[1].content}] + messages[2:] %}
{% else %}
{% set messages = [{'role': 'user', 'content': messages[0].content}] + messages[1:] %}
{% endif %}
{% endif %}
`;

/**
 * The space after "Answer:" belongs to the answer, as vocabularies join it to the next word. Earlier answers have no end
 * token, which a base model takes for the start of an unrelated document.
 */
function plainTemplate({ start }: Tokens): string {
  return `{{ ${JSON.stringify(start.join(""))} }}{% for message in messages %}
{% if message.role == 'system' %}
{{ message.content + '\\n\\n' }}{% elif message.role == 'assistant' %}
{{ 'Answer: ' + message.content | trim }}{{ eos_token if loop.last and not add_generation_prompt else '\\n\\n' }}{% else %}
{{ 'Question: ' + message.content + '\\n\\n' }}{% endif %}
{% endfor %}
{% if add_generation_prompt %}Answer:{% endif %}`;
}

/** Whether the model came with the template, as against getting it from a recipe or by default. */
export function isModelsOwn(source: string | undefined): boolean {
  return Boolean(source) && !source?.includes(SUPPLIED);
}

function writesSystem(source: string, tokens: Tokens): boolean {
  const template = new ChatTemplate(new Map([["default", source]]), tokens);
  const chat = [{ role: "system" as const, content: MARK }, QUESTION];
  return !template.refuses(chat) && template.render(chat, true).includes(MARK);
}

/** `end` stands for an `eos_token` that the tokenizer doesn't name. `foldsSystem` says if the system message is moved. */
export function usableTemplates(
  own: Map<string, string>,
  given: string | undefined,
  tokens: Tokens,
  end: string,
): { sources: Map<string, string>; foldsSystem: boolean } {
  const sources = new Map(given === undefined ? own : []);
  let source = sources.get("default") || SUPPLIED + (given ?? plainTemplate(tokens));
  const namingEnd = `{% set eos_token = ${JSON.stringify(end)} %}\n`;
  if (!tokens.names.eos_token && source.includes("eos_token") && !source.includes(namingEnd))
    source = namingEnd + source;
  const foldsSystem = !writesSystem(source, tokens);
  if (foldsSystem && !source.includes(SYSTEM_IN_FIRST_TURN)) source = SYSTEM_IN_FIRST_TURN + source;
  return { sources: sources.set("default", source), foldsSystem };
}
