// A child process whose end can always be waited for.
import { type SpawnOptions, spawn } from "node:child_process";
import { codeOf } from "../errors.js";

/** What the child started may hold its pipes open, and a process that is stuck in a driver outlasts SIGKILL. */
const LINGER_MS = 3000;

/** How a child ended. Every field is unset if the child outlasted SIGKILL. */
export interface Ending {
  exitCode?: number | undefined;
  signal?: string | undefined;
  /** Why it couldn't start, such as ENOENT. */
  spawnError?: string | undefined;
}

export interface Child {
  pid: number | undefined;
  ended: Promise<Ending>;
  kill(): void;
}

interface ChildOptions extends Pick<SpawnOptions, "cwd" | "detached"> {
  /** Added to this process's environment. An undefined value removes the variable. */
  env?: NodeJS.ProcessEnv | undefined;
  /** Ends the whole process group of a detached child along with it. */
  withGroup?: boolean;
  onOutput: (text: string, stream: "stdout" | "stderr") => void;
}

/** Ends a detached child, and all that it started. */
export function killGroup({ pid }: { pid?: number | undefined }): void {
  try {
    if (pid) process.kill(-pid, "SIGKILL");
  } catch {
    // The group is gone already.
  }
}

export function startChild(command: string, args: string[], options: ChildOptions): Child {
  const { env, withGroup, onOutput, ...rest } = options;
  const child = spawn(command, args, { ...rest, env: { ...process.env, ...env }, stdio: ["ignore", "pipe", "pipe"] });
  for (const stream of ["stdout", "stderr"] as const) {
    child[stream].setEncoding("utf8").on("data", (text: string) => onOutput(text, stream));
  }
  const ending: Ending = {};
  let lingering: NodeJS.Timeout | undefined;
  let release = (): void => {};
  const ended = new Promise<Ending>((resolve) => {
    release = () => {
      clearTimeout(lingering);
      for (const stream of [child.stdout, child.stderr]) stream.destroy();
      child.unref();
      resolve(ending);
    };
  });

  function kill(): void {
    if (lingering) return;
    lingering = setTimeout(release, LINGER_MS);
    if (withGroup) killGroup(child);
    else if (child.pid) child.kill("SIGKILL");
  }
  child.on("error", (error) => {
    ending.spawnError = codeOf(error);
  });
  child.on("exit", (exitCode, signal) => {
    Object.assign(ending, { exitCode: exitCode ?? undefined, signal: signal ?? undefined });
    kill();
  });
  child.on("close", release);
  return { pid: child.pid, ended, kill };
}
