// Held-out rows that are also in the training data.

import { afterSystem, transcript } from "../../core/memory.js";
import { withoutThought } from "../../core/messages.js";
import { digest } from "../../support/hash.js";
import { normalised } from "../matching.js";
import type { StageRow } from "./read.js";

/** A chat up to each of the assistant's turns, or each line of a text. */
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
export function overlapping(heldOut: StageRow[], trained: StageRow[]): StageRow[] {
  const known = new Set(trained.flatMap(piecesOf));
  return heldOut.filter((row) =>
    piecesOf(row)
      .slice("text" in row ? 0 : -1)
      .every((piece) => known.has(piece)),
  );
}
