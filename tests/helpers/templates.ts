import { join } from "node:path";
import { json, write } from "./files.js";
import { tinyModel } from "./tiny-model.js";

const TURNS = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content | trim }}<|im_end|>\n{% endfor %}";

/** A tokenizer that adds BOS, with a template that writes one too. */
export function modelWithTwoSourcesOfBos() {
  const folder = tinyModel({ type: "llama" });
  const bos = "<|endoftext|>";
  const single = [{ SpecialToken: { id: bos, type_id: 0 } }, { Sequence: { id: "A", type_id: 0 } }];
  const special_tokens = { [bos]: { id: bos, ids: [0], tokens: [bos] } };
  const post_processor = { type: "TemplateProcessing", single, pair: single, special_tokens };
  write(join(folder, "tokenizer.json"), { ...json(folder, "tokenizer.json"), post_processor });
  write(join(folder, "tokenizer_config.json"), { ...json(folder, "tokenizer_config.json"), bos_token: bos });
  write(
    join(folder, "chat_template.jinja"),
    `{{ bos_token }}${TURNS}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}`,
  );
  return folder;
}

/** With thinking off, its template opens the answer with an empty think block, as Qwen3's does. */
export function modelThatThinks() {
  const folder = tinyModel();
  const opening = "<|im_start|>assistant\n{% if enable_thinking is false %}<think>\n\n</think>\n\n{% endif %}";
  write(join(folder, "chat_template.jinja"), `${TURNS}{% if add_generation_prompt %}${opening}{% endif %}`);
  return folder;
}

const each = (body) => `{% for m in messages %}${body}{% endfor %}`;
const asked = (opening) => `{% if add_generation_prompt %}${opening}{% endif %}`;
const calls = (body) => `{% for c in m.tool_calls or [] %}${body}{% endfor %}`;
const refuse = (test, why) => `{% if ${test} %}{{ raise_exception('${why}') }}{% endif %}`;
const HERMES_TOOLS = "{% if tools %}<|im_start|>tools\n{{ tools | tojson }}<|im_end|>\n{% endif %}";
const HERMES_CALLS = calls("<tool_call>{{ c.function | tojson }}</tool_call>");
const LAST_QUESTION = `{% set seen = namespace(question=0) %}${each("{% if m.role == 'user' %}{% set seen.question = loop.index0 %}{% endif %}")}`;

/** Small templates that each have the habits of one family of models, with the special tokens that they write. */
export const FAMILIES = {
  chatml: {
    template:
      HERMES_TOOLS +
      each(`<|im_start|>{{ m.role }}\n{{ m.content }}${HERMES_CALLS}<|im_end|>\n`) +
      asked("<|im_start|>assistant\n"),
  },
  // Keeps thinking only since the last question, and gives the last turn a think block even if it is empty.
  qwen3: {
    template:
      HERMES_TOOLS +
      LAST_QUESTION +
      each(
        "<|im_start|>{{ m.role }}\n{% if m.role == 'assistant' %}{% set parts = m.content.split('</think>') %}" +
          "{% set thought = m.reasoning_content or (parts[0].replace('<think>', '') if parts | length > 1 else '') %}" +
          "{% if loop.index0 > seen.question and (loop.last or thought) %}<think>\n{{ thought | trim }}\n</think>\n\n{% endif %}" +
          `{{ parts[-1].lstrip() }}${HERMES_CALLS}{% else %}{{ m.content }}{% endif %}<|im_end|>\n`,
      ) +
      asked("<|im_start|>assistant\n{% if enable_thinking is false %}<think>\n\n</think>\n\n{% endif %}"),
  },
  // Writes the date, trims, and takes one call at a time, in place of the turn's text and with an end of its own.
  llama3: {
    special: ["<|head|>", "<|eot_id|>", "<|eom_id|>"],
    template:
      "{{ bos_token }}Date: {{ date_string or 'today' }}{% if tools is not none %} {{ tools | tojson }}{% endif %}" +
      each(
        `<|head|>{{ m.role }}\n\n{% if 'tool_calls' in m %}${refuse("m.tool_calls | length > 1", "One call at a time")}` +
          "{{ m.tool_calls[0].function | tojson }}<|eom_id|>{% else %}{{ m.content | trim }}<|eot_id|>{% endif %}",
      ) +
      asked("<|head|>assistant\n\n"),
  },
  // Knows no system message and no tools, and its roles must alternate.
  gemma: {
    special: ["<start_of_turn>", "<end_of_turn>"],
    template:
      "{{ bos_token }}" +
      each(
        refuse("m.role != ['user', 'assistant'][loop.index0 % 2]", "Roles must alternate") +
          "<start_of_turn>{{ 'user' if m.role == 'user' else 'model' }}\n{{ m.content | trim }}<end_of_turn>\n",
      ) +
      asked("<start_of_turn>model\n"),
  },
  // Has no generation prompt, puts a space before an answer, and moves the system message to the last question.
  mistral: {
    special: ["[INST]", "[/INST]", "[CALLS]"],
    template:
      LAST_QUESTION +
      each(
        "{% if m.role == 'user' %}[INST] {% if loop.index0 == seen.question %}{% if tools %}{{ tools | tojson }}{% endif %}" +
          "{% if messages[0].role == 'system' %}{{ messages[0].content }}\n\n{% endif %}{% endif %}{{ m.content }}[/INST]" +
          `{% elif m.role == 'assistant' %}{{ ' ' + m.content | trim if m.content }}${calls("[CALLS]{{ c.function | tojson }}")}{{ eos_token }}` +
          "{% elif m.role == 'tool' %}[RESULT]{{ m.content }}[/RESULT]{% endif %}",
      ),
  },
  // Opens a think block in the prompt, strips thinking from every turn, lists no tools, and wants arguments as a string.
  deepseek: {
    special: ["<｜User｜>", "<｜Assistant｜>"],
    template:
      each(
        "{% if m.role == 'assistant' %}<｜Assistant｜>{{ m.content.split('</think>')[-1] }}" +
          `${calls("{{ '<call>' + c.function.name + ' ' + c.function.arguments + '</call>' }}")}{{ eos_token }}` +
          "{% else %}{{ '<｜User｜>' if m.role != 'system' }}{{ m.content }}{% endif %}",
      ) + asked("<｜Assistant｜><think>\n"),
  },
};

const args = (body, between = "") =>
  `{% for key, value in c.function.arguments | items %}${body}{{ '${between}' if not loop.last }}{% endfor %}`;
const NAME = "{{ c.function.name }}";
const JSON_ARGS = "{{ c.function.arguments | tojson }}";
const quotedBy = (quote) =>
  `{% if value is string %}${quote}{{ value }}${quote}{% else %}{{ value | tojson }}{% endif %}`;
const listed = (before, body, between, after) =>
  `{% if m.tool_calls %}${before}${calls(`${body}{{ '${between}' if not loop.last }}`)}${after}{% endif %}`;

/** How each family of models spells a turn's calls. */
export const CALL_SPELLINGS = {
  hermes: HERMES_CALLS,
  qwenXml: calls(
    `<tool_call>\n<function=${NAME}>\n${args("<parameter={{ key }}>\n{{ value | tojson if value is mapping else value | string }}\n</parameter>\n")}</function>\n</tool_call>`,
  ),
  glm: calls(
    `<tool_call>${NAME}\n${args(`<arg_key>{{ key }}</arg_key>\n<arg_value>${quotedBy("")}</arg_value>\n`)}</tool_call>`,
  ),
  gemma4: calls(`<|tool_call>call:${NAME}{{ '{' }}${args(`{{ key }}:${quotedBy('<|"|>')}`, ",")}}<tool_call|>`),
  lfm: listed(
    "<|tool_call_start|>[",
    `${NAME}(${args(`{{ key }}=${quotedBy("'")}`, ", ")})`,
    ", ",
    "]<|tool_call_end|>",
  ),
  olmo: listed(
    "<function_calls>",
    `${NAME}(${args("{{ key }}={{ value | tojson }}", ", ")})`,
    "\n",
    "</function_calls>",
  ),
  harmony: calls(` to=functions.${NAME}<|channel|>commentary json<|message|>${JSON_ARGS}`),
  mistralList: listed("[TOOL_CALLS] [", "{{ c.function | tojson }}", ", ", "]"),
  mistralArgs: calls(`[TOOL_CALLS]${NAME}[ARGS]${JSON_ARGS}`),
  deepseek: listed(
    "<｜tool▁calls▁begin｜>",
    `<｜tool▁call▁begin｜>function<｜tool▁sep｜>${NAME}\n\`\`\`json\n${JSON_ARGS}\n\`\`\`<｜tool▁call▁end｜>`,
    "\n",
    "<｜tool▁calls▁end｜>",
  ),
};

/** ChatML, with its own spelling of calls, and a prompt that ends with `prefill`. */
export const templateThatCalls = (spelling, prefill = "") =>
  HERMES_TOOLS +
  each(`<|im_start|>{{ m.role }}\n{{ m.reasoning_content or '' }}{{ m.content }}${spelling}<|im_end|>\n`) +
  asked(`<|im_start|>assistant\n${prefill}`);

/** A model that writes `pieces` after any prompt, and ends. Each is a new token's text, or a token's id. */
export function modelThatWrites(pieces, template = undefined) {
  const added = pieces.filter((piece) => typeof piece === "string");
  const tokens = pieces.map((piece) => (typeof piece === "string" ? 1024 + added.indexOf(piece) : piece));
  // With no layers at work, each token's embedding picks the next token in the head.
  function edit(tensors) {
    for (const [name, { values }] of Object.entries(tensors)) values.fill(Number(name.includes("norm")));
    const { values: embedding, shape } = tensors["model.embed_tokens.weight"];
    const [vocabulary, width] = shape;
    for (let token = 0; token < vocabulary; token++) embedding[token * width + tokens.indexOf(token) + 1] = 1;
    for (const [place, token] of [...tokens, 2].entries()) tensors["lm_head.weight"].values[token * width + place] = 9;
  }
  return modelWith({ template, added, edit, layers: 1 });
}

/** A tiny model with another template, and with room in its embedding for `special` and `added` unless `rows` says. */
export function modelWith({ template = undefined, special = [], added = [], rows = undefined, ...options } = {}) {
  const tokens = [...special, ...added];
  const folder = tinyModel({ vocabulary: rows ?? 1024 + tokens.length, ...options });
  const file = json(folder, "tokenizer.json");
  const more = tokens.map((content, place) => ({
    ...file.added_tokens[0],
    ...{ id: 1024 + place, content, special: special.includes(content) },
  }));
  write(join(folder, "tokenizer.json"), { ...file, added_tokens: [...file.added_tokens, ...more] });
  const config = json(folder, "tokenizer_config.json");
  write(join(folder, "tokenizer_config.json"), { ...config, bos_token: "<|endoftext|>" });
  if (template) write(join(folder, "chat_template.jinja"), template);
  return folder;
}
