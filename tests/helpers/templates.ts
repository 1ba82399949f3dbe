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
