// A user's module runs in a process of its own, since nothing else can end a loop that never yields.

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

/** Its process ended, which any of the calls that were under way may have caused. */
export class UserProcessError extends UserCodeError {}

/** For a `catch`, where the code fails before anything has been learned. */
export function asInputError(error: unknown): never {
  throw error instanceof UserCodeError ? new InputError(error.message) : error;
}

export interface UserCall {
  /** Completes "… failed", as "on row 3" does. */
  place: string;
  /** What the module may ask of the controller meanwhile. Their time isn't held against it. */
  tools?: Record<string, (...args: never[]) => Promise<unknown>>;
  onProgress?: (done: number) => void;
}

export interface Manner {
  /** In messages, in place of its path. */
  name?: string;
  /** Its program has a farewell, and times its own calls by this time-out. */
  closesAfter?: WaitKind;
}

const running = new WeakMap<AbortSignal, Map<string, UserProcess>>();

function loaderFlags(): string[] {
  return process.execArgv.flatMap((flag, place, all) =>
    LOADER_FLAG.test(flag) ? all.slice(place, place + (flag.includes("=") ? 1 : 2)) : [],
  );
}

export class UserProcess {
  /** Once the process has ended. */
  readonly gone: Promise<unknown>;
  private readonly name: string;
  private readonly child: ChildProcess;
  private readonly remote: ModuleSide;
  /** Each gets why the process ended. */
  private readonly waiting = new Set<(fault: string) => void>();
  private readonly toolsInUse = new Set<Promise<unknown>>();
  private readonly toolErrors: unknown[] = [];
  private latest: UserCall | undefined;
  private idleSeconds = 0;
  private clock: NodeJS.Timeout | undefined;
  private hasWarned = false;
  private ending: string | undefined;
  private loaded: Promise<unknown> | undefined;
  /** The runs of a sweep use one process in turn, each with its own history. */
  private run: { history: CodeHistory | undefined; code: Promise<Code> } | undefined;
  private readonly loadedFiles: string[] = [];

  private constructor(
    private readonly module: UserModule,
    program: string,
    private readonly job: Job,
    private readonly manner: Manner,
  ) {
    this.name = manner.name ?? module.path;
    this.child = fork(join(packageFolder, "dist", program), [String(process.pid)], {
      // A group of its own, so that Ctrl-C reaches the controller first, and whatever the module starts ends with it.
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
          this.latest?.onProgress?.(done);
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

  /** One for each module and job, with the module loaded. `program`, a path within dist/, serves its functions. */
  static async open(module: UserModule, program: string, job: Job, manner: Manner = {}): Promise<UserProcess> {
    throwIfStopped(job);
    const all = running.get(job.signal) ?? new Map<string, UserProcess>();
    running.set(job.signal, all);
    const key = [program, module.path, module.sha256].join();
    const known = all.get(key);
    const own = known && !known.ending ? known : new UserProcess(module, program, job, manner);
    all.set(key, own);
    if (!own.run || own.run.history !== job.codeHistory) own.run = { history: job.codeHistory, code: own.check(job) };
    await own.run.code;
    own.loaded ??= own.load();
    await own.loaded;
    return own;
  }

  get hasEnded(): boolean {
    return this.ending !== undefined;
  }

  async call<Value>(name: string, args: unknown[], call: UserCall): Promise<Value> {
    const reply = await this.ask(name, args, call);
    if ("value" in reply) return reply.value as Value;
    const cause = reply.cause === undefined ? undefined : this.toolErrors[reply.cause];
    // The chain acts on the kinds of its own errors, such as a crashed kernel.
    if (cause instanceof GainchainError && cause.constructor !== GainchainError) throw cause;
    const message = `${this.name} failed ${call.place}: ${reply.fault}`;
    throw reply.fault === this.ending ? new UserProcessError(message) : new UserCodeError(message);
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

  /** The files that a reply rests on are noted before anything can be stored of it. */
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
    const { closesAfter } = this.manner;
    const limit = closesAfter ? timeoutSeconds(closesAfter) + FAREWELL_SECONDS : timeoutSeconds("ownCode");
    this.latest = call;
    this.clock ??= setInterval(() => this.tick(limit), TICK_MS);
    let giveUp = (_fault: string): void => {};
    try {
      return await new Promise<Reply>((resolve, reject) => {
        giveUp = (fault) => resolve({ fault });
        this.waiting.add(giveUp);
        if (this.ending) giveUp(this.ending);
        else this.send(name, args).then(resolve, reject);
      });
    } finally {
      // The engine must be idle before anything is saved.
      await Promise.allSettled(this.toolsInUse);
      this.waiting.delete(giveUp);
      this.idleSeconds = 0;
      if (this.waiting.size === 0) {
        clearInterval(this.clock);
        this.clock = undefined;
      }
      throwIfStopped(this.job);
    }
  }

  private async use(tool: string, args: unknown[]): Promise<Reply> {
    const work = (async () => this.latest?.tools?.[tool]?.(...(args as never[])))();
    this.toolsInUse.add(work);
    try {
      return { value: await work };
    } catch (error) {
      return { fault: `${tool}: ${messageOf(error)}`, cause: this.toolErrors.push(error) - 1 };
    } finally {
      this.toolsInUse.delete(work);
    }
  }

  /** Ticks are counted, and not the time, so that a run that was suspended doesn't time out on waking. */
  private tick(limit: number): void {
    this.idleSeconds = this.toolsInUse.size > 0 ? 0 : this.idleSeconds + TICK_MS / 1000;
    if (this.idleSeconds >= limit) this.end(`it gave no answer for ${duration(limit)}. ${TIMEOUT_ADVICE}`);
    else if (this.idleSeconds >= WARN_AFTER_SECONDS && !this.hasWarned) {
      this.hasWarned = true;
      const message = `Still waiting for ${this.name} ${this.latest?.place}. It is given up after ${duration(limit)} without an answer.`;
      this.job.emit({ type: "warning", message });
    }
  }

  private end(fault: string): void {
    if (this.ending) return;
    this.ending = fault;
    if (this.manner.closesAfter && this.child.connected) {
      // Its program takes this as the sign to close what it holds, and then ends itself.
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
