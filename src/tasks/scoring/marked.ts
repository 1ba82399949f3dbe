import type { ChatLine } from "../../core/rows.js";
import type { Judged } from "../../core/scoring.js";
import type { Answer } from "../../core/task.js";
import type { Prediction } from "../../gain/prediction.js";

/** An answer beside the truth. */
export interface Marked extends Omit<Answer, "id" | "written">, Pick<Prediction, "items" | "formatFree"> {
  truth: Partial<ChatLine> & { id: string };
  /** For each output. */
  judged: Judged[];
}
