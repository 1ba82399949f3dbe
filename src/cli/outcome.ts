// How the commands that train tell a script what came of it.

import type { Command } from "commander";
import type { RunEvents } from "../api/run.js";
import { outcomeOf, type RunOutcome } from "../chain/acceptances.js";
import { jsonText } from "../support/json.js";
import { reportText } from "./commands/report.js";
import { exitCodeOption, type JsonFlag, jsonOption, onAcceptOption } from "./options.js";
import type { Shell } from "./shell.js";

const EXIT_CODES = { accepted: 0, refused: 3, "nothing-new": 4 };

export interface OutcomeFlags extends JsonFlag {
  exitCode?: boolean;
}

export function withOutcomeOptions(command: Command): Command {
  return command.addOption(onAcceptOption()).addOption(exitCodeOption()).addOption(jsonOption());
}

function exitCodeOf({ outcome, onAcceptFailures }: RunOutcome, { exitCode }: OutcomeFlags): number {
  if (onAcceptFailures.length > 0) return 1;
  return exitCode ? EXIT_CODES[outcome] : 0;
}

/** For a command that leaves the chain to another process, and so has no report. */
export function printNothingNew(flags: OutcomeFlags, shell: Shell): void {
  const outcome = outcomeOf({ accepted: [], refused: [], onAcceptFailures: [] });
  if (flags.json) shell.output.write(jsonText(outcome));
  shell.exitCode = exitCodeOf(outcome, flags);
}

/** Follows a run to its end, prints its result, and sets the exit status. */
export async function printOutcome(events: RunEvents, flags: OutcomeFlags, shell: Shell): Promise<void> {
  const result = await shell.follow(events);
  shell.printResult(result, flags, reportText);
  shell.exitCode = exitCodeOf(result, flags);
}
