// The output items of a response, whole and as a stream of events.

import { at } from "../../support/lists.js";
import type { Choice, Logprobs } from "../choice.js";
import type { Exchange, Frame } from "./common.js";
import { itemId } from "./stored-responses.js";

/** The two kinds of item that hold a text. */
const TEXT_ITEMS = {
  reasoning: { prefix: "rs", partType: "reasoning_text", fields: { summary: [] } },
  message: { prefix: "msg", partType: "output_text", fields: { role: "assistant" } },
};

type TextKind = keyof typeof TEXT_ITEMS;

function textPart(kind: TextKind, text: string, logprobs: Logprobs = []) {
  return { type: TEXT_ITEMS[kind].partType, text, ...(kind === "message" && { annotations: [], logprobs }) };
}

function textItem(kind: TextKind, responseId: string, status: string, content: ReturnType<typeof textPart>[]) {
  const { prefix, fields } = TEXT_ITEMS[kind];
  return { type: kind, id: itemId(prefix, responseId, 0), status, ...fields, content };
}

export function statusOf({ finish }: Choice): string {
  return finish === "length" ? "incomplete" : "completed";
}

function reasoningItem(responseId: string, thought: string, status = "completed") {
  return textItem("reasoning", responseId, status, [textPart("reasoning", thought)]);
}

export function outputOf(choice: Choice, responseId: string) {
  const { thought, content, calls, logprobs } = choice;
  const status = statusOf(choice);
  const hasMessage = content !== "" || (calls.length === 0 && !thought);
  return [
    ...(thought ? [reasoningItem(responseId, thought, content ? "completed" : status)] : []),
    ...(hasMessage ? [textItem("message", responseId, status, [textPart("message", content, logprobs)])] : []),
    ...calls.map(({ id, function: called }, place) => ({
      type: "function_call" as const,
      id: itemId("fc", responseId, place),
      call_id: id,
      status,
      ...called,
    })),
  ];
}

/** `opened` is the response before it has any output. Each item is done before the next is added. */
export function framesOf(opened: { id: string }): Exchange["frames"] {
  let sequence = 0;
  let itemsDone = 0;
  let openKind: TextKind | undefined;
  let thoughtSoFar = "";
  const frame = (type: string, fields: object): Frame => ({
    event: type,
    data: JSON.stringify({ type, sequence_number: sequence++, ...fields }),
  });
  const itemFrame = (type: string, id: string, fields: object): Frame =>
    frame(`response.${type}`, { item_id: id, output_index: itemsDone, ...fields });
  const partFrame = (type: string, kind: TextKind, fields: object): Frame =>
    itemFrame(type, itemId(TEXT_ITEMS[kind].prefix, opened.id, 0), { content_index: 0, ...fields });

  function openText(kind: TextKind): Frame[] {
    if (openKind === kind) return [];
    const earlier = openKind ? finish(reasoningItem(opened.id, thoughtSoFar)) : [];
    const item = textItem(kind, opened.id, "in_progress", []);
    openKind = kind;
    return [
      ...earlier,
      frame("response.output_item.added", { output_index: itemsDone, item }),
      partFrame("content_part.added", kind, { part: textPart(kind, "") }),
    ];
  }

  function addText(kind: TextKind, fields: object): Frame[] {
    return [...openText(kind), partFrame(`${TEXT_ITEMS[kind].partType}.delta`, kind, fields)];
  }

  function finish(item: ReturnType<typeof outputOf>[number]): Frame[] {
    const frames: Frame[] = [];
    if (item.type === "function_call") {
      frames.push(
        itemFrame("output_item.added", item.id, { item: { ...item, status: "in_progress", arguments: "" } }),
        itemFrame("function_call_arguments.delta", item.id, { delta: item.arguments }),
        itemFrame("function_call_arguments.done", item.id, { name: item.name, arguments: item.arguments }),
      );
    } else {
      const part = at(item.content, 0);
      frames.push(
        ...openText(item.type),
        partFrame(`${part.type}.done`, item.type, { text: part.text, logprobs: part.logprobs }),
        partFrame("content_part.done", item.type, { part }),
      );
    }
    openKind = undefined;
    return [...frames, frame("response.output_item.done", { output_index: itemsDone++, item })];
  }

  return {
    opening: (state) =>
      ["response.created", "response.in_progress"].map((type) =>
        frame(type, { response: { ...opened, system_fingerprint: state } }),
      ),
    delta({ thought, text, logprobs }) {
      thoughtSoFar += thought;
      return [
        ...(thought ? addText("reasoning", { delta: thought }) : []),
        ...(text || openKind === "message" ? addText("message", { delta: text, logprobs }) : []),
      ];
    },
    closing({ choices }, response) {
      const choice = at(choices, 0);
      const rest = outputOf(choice, opened.id).slice(itemsDone);
      return [...rest.flatMap(finish), frame(`response.${statusOf(choice)}`, { response })];
    },
    failure: ({ message }) => [
      frame("response.failed", { response: { ...opened, status: "failed", error: { code: "server_error", message } } }),
    ],
  };
}
