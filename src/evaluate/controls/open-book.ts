// The `open-book` control: what the model could answer if the right document were always found.

import { once } from "es-toolkit";
import { type Message, questionIn } from "../../core/chat/messages.js";
import { ChatTokenizer } from "../../core/chat/tokenizer.js";
import { preambleOf, withExcerpts } from "../../core/retrieval/prompt.js";
import { type Retrievable, Retriever } from "../../core/retrieval/retriever.js";
import { type ChatLine, promptOf, promptTokens } from "../../core/rows.js";
import type { Statement } from "../../core/statements.js";
import type { PreparedTask } from "../../core/task.js";
import { readModelConfig } from "../../engines/checkpoint/model-config.js";
import { folderOf } from "../../hub/models.js";
import { asKept } from "../../store/ownership/kept-models.js";
import { count } from "../../support/words.js";
import type { ControlContext, ControlDescriptor, PromptEditor } from "./control.js";

/** Up to 600 characters, ending with a sentence or a line where one ends in them, and else with a word. */
const PASSAGE = /\S.{0,599}(?:(?<=[.!?])(?=\s)|(?<=[。！？])|(?=\n)|$)|\S.{0,599}(?=\s)|\S.{0,599}/gsu;
/** A prepared document opens with its title and date, which the prompt gives anyway. */
const HEADING = /^.*?\n\n/s;
/** Texts that are joined may take a few more tokens than they do apart. */
const SPARE_TOKENS = 8;

/** One document, to be shown whole or in part. */
class OpenDocument {
  constructor(
    private readonly whole: Retrievable,
    private readonly tokenizer: ChatTokenizer,
  ) {}

  private async tokensIn(text: string): Promise<number> {
    return (await this.tokenizer.encode(text)).length;
  }

  private readonly tokens = once(() => this.tokensIn(preambleOf([this.whole], this.tokenizer)));

  private readonly index = once(async () => {
    const passages: (Retrievable & { tokens: number })[] = [];
    for (const text of this.whole.content_split.match(PASSAGE) ?? []) {
      const tokens = await this.tokensIn(this.tokenizer.asPlainText(`\n${text}`));
      passages.push({ ...this.whole, content_split: text, tokens });
    }
    const heading = await this.tokensIn(preambleOf([{ ...this.whole, content_split: "" }], this.tokenizer));
    return { passages, heading, retriever: new Retriever(passages) };
  });

  async fits(room: number): Promise<boolean> {
    return (await this.tokens()) <= room;
  }

  /** The passages that best match the question and fit in `room` tokens, in the document's order. */
  async bestPassages(question: string, room: number): Promise<Retrievable[]> {
    const { passages, heading, retriever } = await this.index();
    const kept = new Set<Retrievable>();
    let left = room - heading;
    for (const passage of new Set([...retriever.rank(question), ...passages])) {
      if (passage.tokens > left) continue;
      left -= passage.tokens;
      kept.add(passage);
    }
    return passages.filter((passage) => kept.has(passage));
  }
}

function editorOf({ folder, plan, task, job }: ControlContext): PromptEditor {
  const model = once(async () => {
    const path = await folderOf(asKept(folder.root, plan.baseline), job, false);
    const { context, prefix } = await readModelConfig(path);
    return { tokenizer: await ChatTokenizer.open(path, path, plan.baseline.template), context: context - prefix };
  });
  const documents = once(async () => {
    const byId = new Map<string | undefined, Retrievable>();
    for (const period of plan.timeline.filter((period) => task.summary({ period, kind: "documents" }))) {
      for await (const line of task.cases({ period, kind: "documents" })) {
        const { id, title, date, content_split: text } = line as Statement;
        byId.set(id, { title, date, content_split: text.replace(HEADING, "") });
      }
    }
    return byId;
  });
  const warnOfCut = once((id: string | undefined, context: number) => {
    const message = `${id} doesn't fit the model's context of ${count(context)} tokens. The open-book control gets the passages of such a document that best match each question.`;
    job.emit({ type: "warning", message });
  });
  // Questions on one document come together, and an index of every document would be large.
  let latest: { whole: Retrievable; document: OpenDocument } | undefined;

  async function edit(question: ChatLine, replyTokens: number): Promise<Message[]> {
    const { tokenizer, context } = await model();
    const prompt = promptOf(question);
    const whole = (await documents()).get(question.document);
    if (!whole) return prompt;
    if (latest?.whole !== whole) latest = { whole, document: new OpenDocument(whole, tokenizer) };
    const { document } = latest;
    const bare = await promptTokens(question, { tokenizer, memory: plan.baseline.memory ?? {} });
    const room = context - bare.length - replyTokens - SPARE_TOKENS;
    if (await document.fits(room)) return withExcerpts(prompt, [whole], tokenizer);
    warnOfCut(question.document, context);
    return withExcerpts(prompt, await document.bestPassages(questionIn(prompt), room), tokenizer);
  }

  const edited = new Map<string, Message[]>();
  return async (question, replyTokens) => {
    const key = JSON.stringify([question.document, promptOf(question), replyTokens]);
    const messages = edited.get(key) ?? (await edit(question, replyTokens));
    edited.set(key, messages);
    return messages;
  };
}

/** The prompts are the same after every phase, so a run makes them once. */
const editors = new WeakMap<PreparedTask, PromptEditor>();

export const openBook: ControlDescriptor<"open-book"> = {
  name: "open-book",
  meaning: "the stateless model with the question's own document in its prompt, or the best passages of one too long",
  runsByDefault: false,
  answersVerdictRows: true,
  needs: ["documents"],
  predicts: {
    state: "stateless",
    promptEditor(_, context) {
      const editor = editors.get(context.task) ?? editorOf(context);
      editors.set(context.task, editor);
      return editor;
    },
  },
};
