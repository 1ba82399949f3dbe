// A stage's rows as people write them.

import { z } from "zod";
import type { Message, Tools } from "../../core/tokenizer.js";
import { BadFileError } from "../../support/errors.js";
import { type Job, throwIfStopped } from "../../support/job.js";
import type { OwnModule } from "../../support/own-code/module.js";
import { jsonLines, readText } from "../../support/text-files.js";
import { ownRows } from "../own/module.js";
import type { Scorer } from "../scorer.js";
import { expandSources } from "../sources.js";

const TEXT_FILE = /\.(txt|md)(\.gz)?$/i;
const FORMS = "A row has messages, or prompt and completion, or text";

function parsedIfJson(value: unknown): unknown {
  try {
    return typeof value === "string" ? JSON.parse(value) : value;
  } catch {
    return value;
  }
}

const absent = <Schema extends z.ZodType>(schema: Schema) => schema.nullish().transform((value) => value ?? undefined);
const scalar = z.union([z.string(), z.number(), z.boolean()]).transform(String);
const parts = z.array(z.object({ text: z.string() })).transform((all) => all.map(({ text }) => text).join(""));
const toolCall = z.object({
  type: z.literal("function").default("function"),
  id: absent(z.string()),
  // OpenAI's format has them as a string, and chat templates want the object.
  function: z.object({ name: z.string(), arguments: z.unknown().default({}).transform(parsedIfJson) }),
});
const message = z.object({
  role: z.preprocess(
    (role) => (role === "developer" ? "system" : role),
    z.enum(["system", "user", "assistant", "tool"]),
  ),
  content: z
    .union([scalar, parts], { error: "Invalid input: expected text" })
    .nullish()
    .transform((content) => content ?? ""),
  tool_calls: absent(z.array(toolCall)).transform((calls) => (calls?.length ? calls : undefined)),
  tool_call_id: absent(z.string()),
  name: absent(z.string()),
});
const turns = (role: Message["role"]) =>
  z.preprocess(
    (value) => (value == null || Array.isArray(value) ? value : [{ role, content: value }]),
    absent(z.array(message)),
  );
const written = z.looseObject({
  id: absent(scalar),
  messages: absent(z.array(message)),
  prompt: turns("user"),
  completion: turns("assistant"),
  tools: z.preprocess(parsedIfJson, absent(z.array(z.looseObject({})))),
  text: absent(z.string()),
  content_split: absent(z.string()),
});

/** A row of a stage: `messages`, or `prompt` and `completion`, or `text`. Other fields reach a scorer as `extra`. */
export interface TaskRow {
  id?: string | number;
  messages?: Message[];
  prompt?: string | Message[];
  completion?: string | number | Message[];
  text?: string;
  tools?: Tools;
  [other: string]: unknown;
}

type Rows = () => Iterable<TaskRow> | AsyncIterable<TaskRow> | Promise<Iterable<TaskRow>>;

/** A task of your own. */
export interface TaskModule {
  train?: Rows;
  eval: Rows;
  /** In place of the stage's `scorer`. */
  score?: Scorer;
}

export type StageRow = { id: string | undefined; file: string; place: string | null } & (
  | { messages: Message[]; tools: Tools; extra: Record<string, unknown> }
  | { text: string }
);

function rowOf(value: unknown, file: string, place: string | null): StageRow {
  const fault = (what: string): BadFileError => new BadFileError(file, place, what);
  const { data, error } = written.safeParse(value);
  const [issue] = error?.issues ?? [];
  if (!data) throw fault(`${issue?.path.join(".") || "the row"} is wrong. ${issue?.message}. ${FORMS}`);
  const { id, messages: chat, prompt, completion, tools, text, content_split: split, ...extra } = data;
  const given = chat ?? (prompt && completion && [...prompt, ...completion]);
  if (!given) {
    const plain = (text ?? split)?.replace(/\r\n?/g, "\n").trim();
    if (plain) return { id, file, place, text: plain };
    throw fault(
      plain === ""
        ? "its text is empty"
        : `its fields are ${Object.keys(Object(value)).join(", ") || "none"}. ${FORMS}`,
    );
  }
  const messages = given.slice(0, given.findLastIndex(({ role }) => role === "assistant") + 1);
  const last = messages.at(-1);
  if (!last?.content.trim() && !last?.tool_calls)
    throw fault("it has no answer: the assistant's last turn is missing or empty");
  if (messages.find(({ role }) => role !== "system")?.role === "assistant")
    throw fault("the assistant speaks before any question");
  return { id, file, place, messages, tools: tools?.length ? tools : undefined, extra };
}

/** A text file is one document. */
export async function readStageFiles(sources: string | string[] | undefined, job: Job): Promise<StageRow[]> {
  const rows: StageRow[] = [];
  for (const { path } of await expandSources(sources, ["jsonl", "ndjson", "txt", "md"], job)) {
    throwIfStopped(job);
    if (TEXT_FILE.test(path)) rows.push(rowOf({ text: await readText(path) }, path, null));
    else for await (const { value, line } of jsonLines(path)) rows.push(rowOf(value, path, `line ${line}`));
  }
  return rows;
}

export async function readTaskRows(task: OwnModule, side: "train" | "eval", job: Job): Promise<StageRow[]> {
  return (await ownRows(task, side, job)).map((value, row) => rowOf(value, task.path, `${side} row ${row + 1}`));
}
