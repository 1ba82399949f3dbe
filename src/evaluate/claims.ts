// Checks the replies to questions on documents against the documents that have been read.

import { saidIn } from "../core/chat/messages.js";
import type { Statement } from "../core/statements.js";
import type { PreparedTask } from "../core/task.js";
import type { Prediction } from "../gain/prediction.js";
import { StatementIndex } from "../tasks/scoring/claims.js";

/** Serves a chain's phases in order, so each period is indexed once. */
export class ClaimChecker {
  private readonly index = new StatementIndex();
  private readonly periodsRead = new Set<string>();

  constructor(private readonly task: PreparedTask) {}

  /** The predictions of a phase that has reached `period`, with their claims where they are about documents. */
  async checked(predictions: Prediction[], period: string): Promise<Prediction[]> {
    const statements = { period, kind: "statements" } as const;
    if (this.task.summary(statements) && !this.periodsRead.has(period)) {
      this.periodsRead.add(period);
      for await (const statement of this.task.cases(statements)) this.index.add(statement as Statement);
    }
    return predictions.map((row) => {
      const { questions } = this.task.scoring({ period: row.evalSet, kind: "eval" });
      return questions ? { ...row, claims: this.index.check(saidIn(row.output)) } : row;
    });
  }
}
