import { GainchainError } from "../../support/errors.js";
import { writeDurably } from "../../support/files/durable.js";
import type { Job } from "../../support/job.js";
import { TIMEOUT_ADVICE } from "../../support/limits.js";
import { runProgram } from "../../support/process/program.js";

/** A mirror's address may hold one. */
function withoutPasswords(text: string): string {
  return text.replace(/\/\/[^/\s]*@/g, "//");
}

/** Runs an installer's commands. What they print goes to one log, and the terminal gets a line of progress. */
export class Installation {
  readonly logFile: string;
  private readonly packages = new Set<string>();
  private log = "";

  constructor(
    private readonly job: Job,
    environment: string,
    private readonly task: string,
    /** What the user can do in its place. */
    private readonly otherWay: string,
  ) {
    this.logFile = `${environment}.log`;
  }

  async run(
    [command = "", ...args]: string[],
    advice = `Fix that and try again, or ${this.otherWay}.`,
  ): Promise<string> {
    const onLine = (line: string): void => this.follow(line);
    const { failed, hang, stdout, output } = await runProgram(command, args, {
      signal: this.job.signal,
      wait: "kernel",
      onLine,
    });
    const step = withoutPasswords([command, ...args].join(" "));
    this.log += `$ ${step}\n${withoutPasswords(output)}\n`;
    await writeDurably(this.logFile, this.log);
    if (!failed) return stdout.trim();
    const lastWords = [...withoutPasswords(output).split("\n").slice(-6), hang && `${hang} ${TIMEOUT_ADVICE}`].filter(
      Boolean,
    );
    throw new GainchainError(
      [`${this.task} failed at: ${step}`, ...lastWords, `All its output is in ${this.logFile}.`, advice].join("\n"),
    );
  }

  private follow(line: string): void {
    const [, name] = line.match(/^\s*(?:Collecting|Downloading(?= \S+ \([\d.]+\wiB)) ([\w.-]+)/) ?? [];
    if (name) this.packages.add(name);
    else if (!/^\s*(Installing collected|Prepared)/.test(line)) return;
    const detail = name ? `getting ${name}` : "unpacking them";
    const unknown = { total: null, perSecond: null, secondsLeft: null };
    this.job.emit({
      type: "progress",
      task: this.task,
      unit: "packages",
      done: this.packages.size,
      detail,
      ...unknown,
    });
  }
}
