// Runs another program to its end, unless it hangs or the job is stopped.
import { type Job, throwIfStopped } from "../job.js";
import { timeoutSeconds, type WaitKind } from "../limits.js";
import { type Ending, startChild } from "./child.js";
import { systemFile } from "./cpus.js";

const TICK_SECONDS = 0.25;
/** An event loop that only waits still writes a few bytes to wake itself. */
const MIN_PROGRESS_BYTES = 1024;

interface ProgramOptions extends Partial<Pick<Job, "signal">> {
  wait?: WaitKind;
  env?: NodeJS.ProcessEnv;
  onLine?: (line: string) => void;
}

interface ProgramResult extends Ending {
  failed: boolean;
  /** If it was killed for making no progress, a sentence that says so. */
  hang: string | undefined;
  stdout: string;
  /** Both streams, as they came. */
  output: string;
}

/** Installers print nothing while they download or unpack a large file. Only Linux counts the bytes written. */
function bytesWritten(pid: number | undefined): number {
  return Number(systemFile(`/proc/${pid}/io`).match(/^wchar: (\d+)/m)?.[1] ?? 0);
}

/** Printing and writing to files count as progress. Throws only if the signal stopped it. */
export async function runProgram(
  command: string,
  args: string[],
  { signal = new AbortController().signal, wait = "program", env, onLine }: ProgramOptions = {},
): Promise<ProgramResult> {
  throwIfStopped({ signal });
  const limit = timeoutSeconds(wait);
  let stdout = "";
  let output = "";
  let partialLine = "";
  let idleSeconds = 0;
  let lastBytes = 0;
  let hang: string | undefined;
  const child = startChild(command, args, {
    env,
    onOutput(text, stream) {
      idleSeconds = 0;
      output += text;
      if (stream === "stdout") stdout += text;
      const lines = (partialLine + text).split(/[\r\n]/);
      partialLine = lines.pop() ?? "";
      for (const line of lines) onLine?.(line);
    },
  });
  // Counts ticks and not wall time, so that a suspended controller doesn't take the program for hung.
  const watchdog = setInterval(() => {
    const totalBytes = bytesWritten(child.pid);
    if (totalBytes >= lastBytes + MIN_PROGRESS_BYTES) {
      idleSeconds = 0;
      lastBytes = totalBytes;
    }
    idleSeconds += TICK_SECONDS;
    if (idleSeconds <= limit) return;
    hang = `${command} made no progress for ${limit} seconds.`;
    child.kill();
  }, TICK_SECONDS * 1000);
  signal.addEventListener("abort", child.kill);
  const ending = await child.ended;
  clearInterval(watchdog);
  signal.removeEventListener("abort", child.kill);
  const failed = ending.exitCode !== 0;
  // A success is reported even after a stop, since it may have had an effect, as sbatch has.
  if (failed) throwIfStopped({ signal });
  return { ...ending, failed, hang: failed ? hang : undefined, stdout, output: output.trim() };
}
