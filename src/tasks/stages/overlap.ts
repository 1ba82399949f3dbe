// Held-out rows that are also in the training data.

import { partition } from "es-toolkit";
import { withoutThought } from "../../core/chat/messages.js";
import { afterSystem, transcript } from "../../core/memory.js";
import { digest } from "../../support/files/hash.js";
import { normalised } from "../scoring/matching.js";
import type { StageRow } from "./read.js";
import type { Stage } from "./stage.js";

const SEEN = {
  eval: "held out, but also in the training data",
  validation: "set aside, but also in the training data",
};

/** Hashes of a chat up to each of the assistant's turns, or of each line of a text. */
function piecesOf(row: StageRow): string[] {
  if ("text" in row) return row.text.split("\n").map(normalised).filter(Boolean).map(digest);
  let soFar = "";
  return afterSystem(row.messages).flatMap((turn) => {
    const said = turn.role === "assistant" ? withoutThought(turn) : turn;
    soFar = digest([soFar, transcript([{ ...said, content: normalised(said.content) }])]);
    // A turn that carries no loss is still shown, to a learner that keeps examples or reads transcripts.
    return turn.role === "assistant" ? soFar : [];
  });
}

/** A chat is found if its question was trained on with the same answer, and a text if all its lines were. */
export function finderAmong(trained: { row: StageRow }[]): (entry: { row: StageRow }) => boolean {
  const known = new Set(trained.flatMap(({ row }) => piecesOf(row)));
  return ({ row }) =>
    piecesOf(row)
      .slice("text" in row ? 0 : -1)
      .every((piece) => known.has(piece));
}

/** Moves to `dropped` the held-out and validation rows that any stage learns from. */
export function dropOverlap(stages: Stage[]): void {
  const isSeen = {
    eval: finderAmong(stages.flatMap(({ train, validation }) => [...train, ...validation])),
    validation: finderAmong(stages.flatMap(({ train }) => train)),
  };
  for (const stage of stages) {
    for (const side of ["eval", "validation"] as const) {
      const [seen, unseen] = partition(stage[side], isSeen[side]);
      stage[side] = unseen;
      for (const { row, lines } of seen) {
        const id = lines[0]?.value.id ?? null;
        stage.dropped.push({ id, filingDate: null, reason: SEEN[side], file: row.file, place: row.place });
      }
    }
  }
}
