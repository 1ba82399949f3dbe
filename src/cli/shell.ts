// What every command has to work with.

import { relative } from "node:path";
import type { PredictEvent } from "../api/predict.js";
import type { ChainEvent } from "../chain/context.js";
import { type Events, resultOf } from "../support/job.js";
import { jsonText } from "../support/json.js";
import { shellWord } from "../support/words.js";
import { Display } from "./display.js";
import { StandardOutput } from "./standard-output.js";

export function nearPath(path: string): string {
  const near = relative(".", path) || ".";
  return near.startsWith("..") ? path : near.replace(/^-/, "./-");
}

export class Shell {
  readonly display = new Display();
  readonly output = new StandardOutput();
  /** The run's folder, once it holds the plan. Until then, only the same command again continues the work. */
  runFolder?: string;
  exitCode = 0;

  constructor(
    private readonly args: string[],
    readonly signal: AbortSignal,
  ) {}

  get resumeCommand(): string {
    return ["gainchain", ...(this.runFolder ? ["resume", this.runFolder] : this.args)].map(shellWord).join(" ");
  }

  /** Shows a job's events, and returns its result. */
  async follow<Result>(events: Events<Result, ChainEvent | PredictEvent>): Promise<Result> {
    const shell = this;
    async function* shown(): Events<Result> {
      for await (const event of events) {
        if (event.type === "plan" || event.type === "sweep") shell.runFolder ??= event.folder;
        if (event.type === "done") yield event;
        else if (event.type !== "forecast") shell.display.show(event);
      }
    }
    return resultOf(shown()).finally(() => this.display.finish());
  }

  print(text: string): void {
    this.output.write(`${text}\n`);
  }

  /** For long output: waits until the line is taken, and says whether anyone is still reading. */
  printLine(text: string): Promise<boolean> {
    return this.output.write(`${text}\n`);
  }

  printJson(value: unknown): void {
    this.output.write(jsonText(value));
  }
}
