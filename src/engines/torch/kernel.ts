// One kernel process, from its start to its death, and calls to it.

import { once } from "node:events";
import { appendFile, mkdtemp } from "node:fs/promises";
import { createServer, type Socket } from "node:net";
import { constants, setPriority, tmpdir } from "node:os";
import { join } from "node:path";
import { GainchainError, InputError, StoppedError } from "../../support/errors.js";
import { remove } from "../../support/files/durable.js";
import type { Job } from "../../support/job.js";
import { type Child, type Ending, startChild } from "../../support/process/child.js";
import { type CallOptions, EngineCrashError, EngineHangError, OutOfMemoryError, SchemaError } from "../contract.js";
import { openMpVariables } from "../hardware/threads.js";
import { type EngineSettings, engineSettings } from "../settings.js";
import { kernelFolder, requirementsFile } from "./install.js";
import { type Launch, launchOf } from "./launch.js";
import { TICK_SECONDS, Watchdog } from "./watchdog.js";
import { encodeFrame, readFrames } from "./wire.js";

const OUTPUT_KEPT = 64_000;
// The other end of these two is kernel/gainchain_kernel/protocol/heartbeat.py.
/** Each of the kernel's processes prints this while it makes progress. */
const PROGRESS_LINE = "gainchain-pulse\n";
const WARNING = /gainchain-warning: (.*)\n/g;

/** glibc's caches of small blocks pin the slivers between tensors, so that a freed one's room can't be used again. */
const MALLOC = "glibc.malloc.tcache_count=0:glibc.malloc.mxfast=0";
/** Mapping each large tensor afresh would cost more in page faults than computing it does. */
const WRITING_MALLOC = `${MALLOC}:glibc.malloc.mmap_max=0:glibc.malloc.arena_max=1`;

const ERRORS: Record<string, new (message: string) => Error> = {
  "out-of-memory": OutOfMemoryError,
  "bad-checkpoint": InputError,
  "bad-schema": SchemaError,
  crash: EngineCrashError,
};

function errorOf(kind: string, message: string): Error {
  const error = new (ERRORS[kind] ?? GainchainError)(message);
  // With the code that Node gives a full disk, so that one handler serves both.
  return kind === "disk-full" ? Object.assign(error, { code: "ENOSPC" }) : error;
}

function lowerPriority(pid: number): void {
  try {
    setPriority(pid, constants.priority.PRIORITY_BELOW_NORMAL);
  } catch {
    // The process has ended, or its priority is lower already.
  }
}

type Message =
  | { type: "heartbeat" }
  | { type: "progress"; tokens: number }
  | { type: "result"; value: unknown }
  | { type: "error"; kind: string; message: string };

interface Call extends CallOptions {
  resolve: (value: unknown) => void;
  reject: (error: Error) => void;
}

interface KernelOptions {
  python: string;
  settings: EngineSettings;
  /** Once its signal asks for a stop, a call that makes no progress is given up within seconds. */
  job: Job;
  /** Gets the kernel's last output whenever it fails. */
  logFile?: string | undefined;
  /** For a kernel that only writes files, and gives way to other work. */
  isBackground?: boolean;
}

export class Kernel {
  private readonly process: Child;
  private readonly exited: Promise<void>;
  private output = "";
  private death?: Error;
  private killedFor?: Error;
  private call?: Call | undefined;
  private calls = 0;

  static async start(options: KernelOptions): Promise<Kernel> {
    const watchdog = new Watchdog(options.settings.timeout);
    // A socket's path is limited to about 100 bytes, and schedulers set long TMPDIRs.
    const folder = await mkdtemp(join(Buffer.byteLength(tmpdir()) < 70 ? tmpdir() : "/tmp", "gainchain-"));
    const launch = await launchOf(options.python, join(folder, "socket"), options.settings).catch(async (error) => {
      await remove(folder);
      throw error;
    });
    const server = createServer().listen(join(folder, "socket"));
    await once(server, "listening");
    const socket = new Promise<Socket>((resolve) => server.once("connection", resolve));
    const kernel = new Kernel(options, watchdog, launch, socket);
    void Promise.race([socket, kernel.exited]).then(() => {
      server.close();
      return remove(folder);
    });
    return kernel;
  }

  private constructor(
    private readonly options: KernelOptions,
    private readonly watchdog: Watchdog,
    launch: Launch,
    private readonly socket: Promise<Socket>,
  ) {
    this.process = startChild(launch.command, launch.args, {
      cwd: kernelFolder,
      // A separate process group, so that a signal to the controller's leaves the kernel able to save state.
      detached: true,
      withGroup: launch.withGroup,
      onOutput: (text) => this.read(text),
      env: {
        // Rows of many lengths would otherwise leave a GPU's memory in pieces too small to use.
        PYTORCH_CUDA_ALLOC_CONF: process.env.PYTORCH_CUDA_ALLOC_CONF ?? "expandable_segments:True",
        GLIBC_TUNABLES: process.env.GLIBC_TUNABLES ?? (options.isBackground ? WRITING_MALLOC : MALLOC),
        ...openMpVariables(options.settings.processes),
        ...launch.env,
        HF_HUB_OFFLINE: "1",
        // Some architectures would otherwise run compiled code from the Hub's cache.
        USE_HUB_KERNELS: "NO",
        PYTHONUNBUFFERED: "1",
        PYTHONFAULTHANDLER: "1",
        // Without cached bytecode, every start takes three times as long.
        PYTHONDONTWRITEBYTECODE: "",
      },
    });
    if (options.isBackground && this.process.pid) lowerPriority(this.process.pid);
    const ticking = setInterval(() => this.watch(), TICK_SECONDS * 1000);
    this.exited = this.process.ended.then(async (ending) => {
      clearInterval(ticking);
      this.death = this.killedFor ?? this.explainExit(ending);
      if (!(this.death instanceof StoppedError)) await this.log(this.death.message.split("\n")[0] ?? "");
      this.call?.reject(this.death);
    });
    // A broken socket means that the process is ending, and its exit says why.
    socket.then((connected) => this.listen(connected)).catch(() => {});
  }

  private explainExit({ exitCode, signal, spawnError }: Ending): Error {
    const { python } = this.options;
    if (spawnError) return new GainchainError(`Can't start ${python} (${spawnError}). Check GAINCHAIN_PYTHON.`);
    const absent = this.output.match(/^(?:ModuleNotFoundError|ImportError): .*/m);
    if (absent) {
      return new GainchainError(
        `${python} can't run the kernel. ${absent[0]}. It needs what ${requirementsFile} lists.`,
      );
    }
    const [, kind, message = ""] = this.output.match(/gainchain-fatal (out-of-memory|disk-full): (.*)/) ?? [];
    if (kind) return errorOf(kind, message);
    const how = signal ? `was killed by ${signal}` : `exited with status ${exitCode}`;
    const hint = signal === "SIGKILL" ? ", as happens when the machine runs out of memory" : "";
    return new EngineCrashError(`The kernel ${how}${hint}.\n${this.output.split("\n").slice(-12).join("\n")}`.trim());
  }

  private async log(headline: string): Promise<void> {
    if (!this.options.logFile) return;
    // The disk may be the very thing that failed.
    await appendFile(this.options.logFile, `${new Date().toISOString()} ${headline}\n${this.output}\n`).catch(() => {});
    this.output = "";
  }

  private read(text: string): void {
    const output = this.output + text;
    if (output.includes(PROGRESS_LINE)) this.watchdog.heard("progress");
    for (const [, message = ""] of output.matchAll(WARNING)) this.options.job.emit({ type: "warning", message });
    this.output = output.replaceAll(PROGRESS_LINE, "").replace(WARNING, "$1\n").slice(-OUTPUT_KEPT);
  }

  private watch(): void {
    const { job } = this.options;
    const isStopping = job.signal.aborted || Boolean(this.call?.signal?.aborted);
    const hang = this.watchdog.tick(isStopping);
    if (!hang || this.killedFor) return;
    if (isStopping) {
      const message = `${hang.split("\n")[0]} Stopping without it, so the work since the last save will be done again.`;
      job.emit({ type: "warning", message });
    }
    this.kill(isStopping ? new StoppedError() : new EngineHangError(hang));
  }

  private async listen(socket: Socket): Promise<void> {
    socket.on("error", () => {});
    for await (const message of readFrames(socket) as AsyncGenerator<Message>) {
      this.watchdog.heard(message.type === "heartbeat" ? "heartbeat" : "progress");
      if (message.type === "heartbeat") continue;
      if (message.type === "progress") this.call?.onProgress?.(message.tokens);
      else if (message.type === "result") this.call?.resolve(message.value);
      else if (message.kind === "cancelled") this.call?.reject(new StoppedError());
      else {
        await this.log(message.message);
        this.call?.reject(errorOf(message.kind, message.message));
      }
    }
  }

  private send(message: object): void {
    void this.socket.then((socket) => socket.write(encodeFrame(message)));
  }

  private kill(reason: Error): void {
    this.killedFor ??= reason;
    void this.socket.then((socket) => socket.destroy());
    this.process.kill();
  }

  /** `onStop` says what the signal does: ask the call to end at its next layer, or kill the process. */
  async request<Result>(
    method: string,
    args: object = {},
    options: CallOptions = {},
    onStop: "cancel" | "kill" = "cancel",
  ): Promise<Result> {
    const { signal } = options;
    if (signal?.aborted) throw new StoppedError();
    if (this.death) throw this.death;
    if (this.call) throw new Error(`${method} was called before the engine's last call had ended.`);
    const id = ++this.calls;
    const stop = (): void => (onStop === "kill" ? this.kill(new StoppedError()) : this.send({ type: "cancel", id }));
    signal?.addEventListener("abort", stop);
    try {
      return (await new Promise<unknown>((resolve, reject) => {
        this.call = { ...options, resolve, reject };
        this.watchdog.began(method);
        this.send({ type: "call", id, method, arguments: args });
      })) as Result;
    } finally {
      this.call = undefined;
      this.watchdog.ended();
      signal?.removeEventListener("abort", stop);
    }
  }

  /** The kernel holds nothing that isn't saved or can't be made again, so it needs no notice. */
  async close(): Promise<void> {
    this.kill(new StoppedError("The engine is closed."));
    await this.exited;
  }
}

/** A kernel with the default settings, for one piece of work beside any engine. */
export async function withKernel<Result>(
  options: Omit<KernelOptions, "settings">,
  work: (kernel: Kernel) => Promise<Result>,
): Promise<Result> {
  const kernel = await Kernel.start({ ...options, settings: engineSettings.parse({}) });
  return work(kernel).finally(() => kernel.close());
}
