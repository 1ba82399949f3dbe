// A user's module runs in a child process, since nothing else can end a loop that never yields.

import { type ChildProcess, fork } from "node:child_process";
import { join } from "node:path";
import { createBirpc } from "birpc";
import { difference } from "es-toolkit";
import { GainchainError, InputError, messageOf } from "../errors.js";
import { type Job, throwIfStopped } from "../job.js";
import { TIMEOUT_ADVICE, timeoutSeconds, type WaitKind } from "../limits.js";
import { packageFolder } from "../places.js";
import { killGroup } from "../process/child.js";
import { duration } from "../words.js";
import type { Code, CodeHistory } from "./code.js";
import { digestOfCode, readCode, type UserModule } from "./module.js";
import { type ControllerSide, FAREWELL_SECONDS, type ModuleSide, type Reply } from "./protocol.js";

const TICK_MS = 250;
const WARN_AFTER_SECONDS = 15;
/** The module may need the caller's loaders. Other flags, such as --inspect and --eval, are the caller's alone. */
const LOADER_FLAG = /^(-r|--require|--import|--loader|--experimental-loader|--conditions)(=|$)/;

/** A user's method, task or scorer failed. What was learned before is saved. */
export class UserCodeError extends GainchainError {
  override name = "UserCodeError";
}

/** The module's process ended, which any of the calls in flight may have caused. */
export class UserProcessError extends UserCodeError {}

/** For a `catch`, where the code fails before anything has been learned. */
export function asInputError(error: unknown): never {
  throw error instanceof UserCodeError ? new InputError(error.message) : error;
}

interface UserCall {
  /** Completes "… failed", as "on row 3" does. */
  place: string;
  /** What the module may ask of the controller during the call. Time in a tool doesn't count towards the time-out. */
  tools?: Record<string, (...args: never[]) => Promise<unknown>>;
  onProgress?: (done: number) => void;
}

interface ProcessOptions {
  /** Names the module in messages, in place of its path. */
  name?: string;
  /** Set where the child closes its resources before it exits, and times its calls by this time-out. */
  closesAfter?: WaitKind;
}

const running = new WeakMap<AbortSignal, Map<string, UserProcess>>();

function loaderFlags(): string[] {
  return process.execArgv.flatMap((flag, index, flags) =>
    LOADER_FLAG.test(flag) ? flags.slice(index, index + (flag.includes("=") ? 1 : 2)) : [],
  );
}

export class UserProcess {
  /** Resolves once the process has ended. */
  readonly gone: Promise<unknown>;
  private readonly name: string;
  private readonly child: ChildProcess;
  private readonly remote: ModuleSide;
  /** One callback for each call in flight, which gets the reason that the process ended. */
  private readonly waiting = new Set<(fault: string) => void>();
  private readonly toolsInUse = new Set<Promise<unknown>>();
  private readonly toolErrors: unknown[] = [];
  private latestCall: UserCall | undefined;
  private idleSeconds = 0;
  private watchdog: NodeJS.Timeout | undefined;
  private hasWarned = false;
  private endReason: string | undefined;
  private loaded: Promise<unknown> | undefined;
  /** The runs of a sweep use one process in turn, each with its own history. */
  private run: { history: CodeHistory | undefined; code: Promise<Code> } | undefined;
  private readonly loadedFiles: string[] = [];

  private constructor(
    private readonly module: UserModule,
    program: string,
    private readonly job: Job,
    private readonly options: ProcessOptions,
  ) {
    this.name = options.name ?? module.path;
    this.child = fork(join(packageFolder, "dist", program), [String(process.pid)], {
      // A separate process group, so that Ctrl-C reaches the controller first, and whatever the module starts ends with
      // it.
      detached: true,
      execArgv: loaderFlags(),
      serialization: "advanced",
      stdio: ["ignore", "inherit", "inherit", "ipc"],
    });
    this.remote = createBirpc<ModuleSide, ControllerSide>(
      {
        use: (tool, args) => this.use(tool, args),
        progress: (done) => {
          this.idleSeconds = 0;
          this.latestCall?.onProgress?.(done);
        },
      },
      { post: (data) => this.child.send(data, () => {}), on: (take) => this.child.on("message", take), timeout: -1 },
    );
    this.child.on("error", (error) => this.end(`its process failed (${error.message}).`));
    this.child.on("exit", (status, signal) => this.end(`its process ended with ${signal ?? `status ${status}`}.`));
    this.gone = new Promise((resolve) => this.child.on("exit", resolve).on("error", resolve));
    job.signal.addEventListener("abort", () => this.end("it was stopped."), { once: true });
    this.child.unref();
    this.child.channel?.unref();
  }

  /**
   * Returns the job's one process for this module, with the module loaded. `program`, a path within dist/, serves its
   * functions.
   */
  static async open(module: UserModule, program: string, job: Job, options: ProcessOptions = {}): Promise<UserProcess> {
    throwIfStopped(job);
    const processes = running.get(job.signal) ?? new Map<string, UserProcess>();
    running.set(job.signal, processes);
    const key = [program, module.path, module.sha256].join();
    const existing = processes.get(key);
    const instance = existing && !existing.endReason ? existing : new UserProcess(module, program, job, options);
    processes.set(key, instance);
    if (!instance.run || instance.run.history !== job.codeHistory)
      instance.run = { history: job.codeHistory, code: instance.check(job) };
    await instance.run.code;
    instance.loaded ??= instance.load();
    await instance.loaded;
    return instance;
  }

  get hasEnded(): boolean {
    return this.endReason !== undefined;
  }

  async call<Value>(name: string, args: unknown[], call: UserCall): Promise<Value> {
    const reply = await this.ask(name, args, call);
    if ("value" in reply) return reply.value as Value;
    const cause = reply.cause === undefined ? undefined : this.toolErrors[reply.cause];
    // The chain handles its own subclasses of error, such as a crashed kernel, so they are rethrown unchanged.
    if (cause instanceof GainchainError && cause.constructor !== GainchainError) throw cause;
    const message = `${this.name} failed ${call.place}: ${reply.fault}`;
    throw reply.fault === this.endReason ? new UserProcessError(message) : new UserCodeError(message);
  }

  private async check(job: Job): Promise<Code> {
    const { path, sha256 } = this.module;
    const code = await readCode(path);
    if ((await digestOfCode(code, job)) !== sha256)
      throw new InputError(
        `${path}, or a file that it uses, has changed since this run was planned. Run its recipe again.`,
      );
    await this.watch(code, job.codeHistory, this.loadedFiles);
    return code;
  }

  private async watch({ folder, imports }: Code, history: CodeHistory | undefined, files: string[]): Promise<void> {
    await history?.watch(this.module.sha256, folder, difference(files, imports));
  }

  /** Records the files that the module loaded before the reply is returned, and so before any result is stored. */
  private async send(name: string, args: unknown[]): Promise<Reply> {
    const reply = await this.remote.call(name, args);
    this.loadedFiles.push(...reply.loaded);
    if (this.run) await this.watch(await this.run.code, this.run.history, reply.loaded);
    return reply;
  }

  private async load(): Promise<void> {
    const { path } = this.module;
    const reply = await this.ask("load", [path], { place: "while loading" });
    if ("fault" in reply) throw new InputError(`${path} can't be loaded: ${reply.fault}`);
  }

  private async ask(name: string, args: unknown[], call: UserCall): Promise<Reply> {
    const { closesAfter } = this.options;
    const limit = closesAfter ? timeoutSeconds(closesAfter) + FAREWELL_SECONDS : timeoutSeconds("userCode");
    this.latestCall = call;
    this.watchdog ??= setInterval(() => this.tick(limit), TICK_MS);
    let giveUp = (_fault: string): void => {};
    try {
      return await new Promise<Reply>((resolve, reject) => {
        giveUp = (fault) => resolve({ fault });
        this.waiting.add(giveUp);
        if (this.endReason) giveUp(this.endReason);
        else this.send(name, args).then(resolve, reject);
      });
    } finally {
      // The engine must be idle before anything is saved.
      await Promise.allSettled(this.toolsInUse);
      this.waiting.delete(giveUp);
      this.idleSeconds = 0;
      if (this.waiting.size === 0) {
        clearInterval(this.watchdog);
        this.watchdog = undefined;
      }
      throwIfStopped(this.job);
    }
  }

  private async use(tool: string, args: unknown[]): Promise<Reply> {
    const work = (async () => this.latestCall?.tools?.[tool]?.(...(args as never[])))();
    this.toolsInUse.add(work);
    try {
      return { value: await work };
    } catch (error) {
      return { fault: `${tool}: ${messageOf(error)}`, cause: this.toolErrors.push(error) - 1 };
    } finally {
      this.toolsInUse.delete(work);
    }
  }

  /** Counts ticks and not wall time, so that a run that was suspended doesn't time out on waking. */
  private tick(limit: number): void {
    this.idleSeconds = this.toolsInUse.size > 0 ? 0 : this.idleSeconds + TICK_MS / 1000;
    if (this.idleSeconds >= limit) this.end(`it gave no answer for ${duration(limit)}. ${TIMEOUT_ADVICE}`);
    else if (this.idleSeconds >= WARN_AFTER_SECONDS && !this.hasWarned) {
      this.hasWarned = true;
      const message = `Still waiting for ${this.name} ${this.latestCall?.place}. It is given up after ${duration(limit)} without an answer.`;
      this.job.emit({ type: "warning", message });
    }
  }

  private end(fault: string): void {
    if (this.endReason) return;
    this.endReason = fault;
    if (this.options.closesAfter && this.child.connected) {
      // The child takes the disconnection as the sign to close its resources, and then ends itself.
      this.child.disconnect();
      this.child.ref();
      const timer = setTimeout(() => killGroup(this.child), 1000 * FAREWELL_SECONDS);
      void this.gone.then(() => {
        clearTimeout(timer);
        killGroup(this.child);
      });
    } else killGroup(this.child);
    for (const giveUp of this.waiting) giveUp(fault);
  }
}
