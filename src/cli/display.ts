// Progress and warnings, on standard error.
import type { ChainEvent } from "../chain/context.js";
import { progressLine } from "../report/progress/status.js";
import type { JobEvent, ProgressEvent } from "../support/job.js";

const REDRAW_MS = 100;
export const PLAIN_LINE_MS = 15_000;
const CLEAR_LINE = "\r\x1b[2K";

/** On a terminal, one line that is redrawn. Elsewhere, a plain line now and then. */
export class Display {
  private current?: { event: ProgressEvent; startedAt: number; shownAt: number; shown: boolean } | undefined;

  constructor(private readonly stream: NodeJS.WriteStream = process.stderr) {}

  show(event: JobEvent | ChainEvent): void {
    if (event.type === "progress") this.progress(event);
    else if (event.type === "info") this.line(event.message);
    else if (event.type === "warning") this.line(`warning: ${event.message}`);
  }

  line(text: string): void {
    this.finish();
    this.stream.write(`${text}\n`);
  }

  private progress(event: ProgressEvent): void {
    const now = Date.now();
    if (this.current?.event.task !== event.task) this.finish();
    this.current = { startedAt: now, shownAt: now, ...this.current, event, shown: false };
    if (now - this.current.shownAt < (this.stream.isTTY ? REDRAW_MS : PLAIN_LINE_MS)) return;
    const text = progressLine(event);
    this.stream.write(this.stream.isTTY ? CLEAR_LINE + text.slice(0, (this.stream.columns || 80) - 1) : `${text}\n`);
    Object.assign(this.current, { shownAt: now, shown: !this.stream.isTTY });
  }

  /** Prints the current task's last progress as a permanent line, unless the task was a brief read or write. */
  finish(): void {
    if (!this.current) return;
    const { event, startedAt, shown } = this.current;
    this.current = undefined;
    if (this.stream.isTTY) this.stream.write(CLEAR_LINE);
    if (!shown && (event.unit === "tokens" || event.unit === "steps" || Date.now() - startedAt > 1000))
      this.stream.write(`${progressLine(event)}\n`);
  }
}
