// One kernel process, from its start to its death, and calls to it.
import { once } from "node:events";
import { appendFile, mkdtemp } from "node:fs/promises";
import { createServer, type Socket } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execa, type ResultPromise } from "execa";
import { remove } from "../../support/durable.js";
import { GainchainError, InputError, StoppedError } from "../../support/errors.js";
import { type CallOptions, EngineCrashError, OutOfMemoryError } from "../contract.js";
import type { EngineSettings } from "../settings.js";
import { type Launch, launchOf } from "./launch.js";
import { kernelFolder, requirementsFile } from "./python.js";
import { encodeFrame, readFrames } from "./wire.js";

const OUTPUT_KEPT = 64_000;
const IDLE_CALL_FACTOR = 15;

const ERRORS: Record<string, new (message: string) => Error> = {
  "out-of-memory": OutOfMemoryError,
  "bad-checkpoint": InputError,
  crash: EngineCrashError,
};

function errorOf(kind: string, message: string): Error {
  const error = new (ERRORS[kind] ?? GainchainError)(message);
  // Marked as Node marks its own, so that one handler serves both.
  return kind === "disk-full" ? Object.assign(error, { code: "ENOSPC" }) : error;
}

type Message =
  | { type: "heartbeat" }
  | { type: "progress"; tokens: number }
  | { type: "result"; value: unknown }
  | { type: "error"; kind: string; message: string };

interface Call {
  resolve: (value: unknown) => void;
  reject: (error: Error) => void;
  onProgress: CallOptions["onProgress"];
}

export interface KernelOptions {
  python: string;
  settings: EngineSettings;
  /** Gets the kernel's last output whenever it fails. */
  logFile?: string | undefined;
}

export class Kernel {
  private readonly process: ResultPromise;
  private readonly exited: Promise<void>;
  private readonly socket: Promise<Socket>;
  private output = "";
  private death?: Error;
  private killedFor?: Error;
  private call?: Call | undefined;
  private calls = 0;
  private silentSeconds = 0;
  private idleSeconds = 0;

  static async start(options: KernelOptions): Promise<Kernel> {
    // A socket's path is limited to about 100 bytes, and schedulers set long TMPDIRs.
    const folder = await mkdtemp(join(Buffer.byteLength(tmpdir()) < 70 ? tmpdir() : "/tmp", "gainchain-"));
    const launch = await launchOf(options.python, join(folder, "socket"), options.settings).catch(async (error) => {
      await remove(folder);
      throw error;
    });
    const server = createServer().listen(join(folder, "socket"));
    await once(server, "listening");
    const socket = new Promise<Socket>((resolve) => server.once("connection", resolve));
    const kernel = new Kernel(options, launch, socket);
    void Promise.race([socket, kernel.exited]).then(() => {
      server.close();
      return remove(folder);
    });
    return kernel;
  }

  private constructor(
    private readonly options: KernelOptions,
    launch: Launch,
    socket: Promise<Socket>,
  ) {
    this.socket = socket;
    this.process = execa(launch.command, launch.args, {
      cwd: kernelFolder,
      // In its own process group, so that a signal to ours leaves it able to save state.
      detached: true,
      stdin: "ignore",
      buffer: false,
      reject: false,
      env: {
        // Rows of many lengths would otherwise leave a GPU's memory in pieces too small to use.
        PYTORCH_CUDA_ALLOC_CONF: process.env.PYTORCH_CUDA_ALLOC_CONF ?? "expandable_segments:True",
        ...launch.env,
        HF_HUB_OFFLINE: "1",
        PYTHONUNBUFFERED: "1",
        PYTHONFAULTHANDLER: "1",
        // Without cached bytecode, every start takes three times as long.
        PYTHONDONTWRITEBYTECODE: "",
      },
    });
    for (const stream of [this.process.stdout, this.process.stderr]) {
      stream?.on("data", (text: Buffer) => {
        this.output = (this.output + text.toString()).slice(-OUTPUT_KEPT);
      });
    }
    // Ticks are counted, not the clock, so that suspending the controller isn't taken for silence.
    const watchdog = setInterval(() => this.watch(), 1000);
    this.exited = this.process.then(async ({ exitCode, signal, code }) => {
      clearInterval(watchdog);
      this.death = this.killedFor ?? this.explainExit(exitCode, signal, code);
      if (!(this.death instanceof StoppedError)) await this.log(this.death.message.split("\n")[0] ?? "");
      this.call?.reject(this.death);
    });
    // A broken socket means that the process is ending, and its exit says why.
    socket.then((connected) => this.listen(connected)).catch(() => {});
  }

  private explainExit(exitCode?: number, signal?: string, spawnError?: string): Error {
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

  private watch(): void {
    const { timeout } = this.options.settings;
    this.idleSeconds = this.call ? this.idleSeconds + 1 : 0;
    if (++this.silentSeconds > timeout) {
      this.kill(new EngineCrashError(`The kernel gave no answer for ${timeout} seconds (engine.timeout).`));
    } else if (this.idleSeconds > timeout * IDLE_CALL_FACTOR) {
      this.kill(new EngineCrashError(`The kernel made no progress for ${timeout * IDLE_CALL_FACTOR} seconds.`));
    }
  }

  private async listen(socket: Socket): Promise<void> {
    socket.on("error", () => {});
    for await (const message of readFrames(socket) as AsyncGenerator<Message>) {
      this.silentSeconds = 0;
      if (message.type === "heartbeat") continue;
      this.idleSeconds = 0;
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
    // Under srun, the ranks aren't our descendants, and end when rank 0 finds its socket closed.
    void this.socket.then((socket) => socket.destroy());
    const { pid } = this.process;
    try {
      // The whole group, since GAINCHAIN_PYTHON may be a script that starts the interpreter.
      if (pid && !this.death) process.kill(-pid, "SIGKILL");
    } catch {
      // It has just ended by itself.
    }
  }

  /** `onStop` says what the signal does: ask the call to end at its next layer, or kill the process. */
  async request<Result>(
    method: string,
    args: object = {},
    { signal, onProgress }: CallOptions = {},
    onStop: "cancel" | "kill" = "cancel",
  ): Promise<Result> {
    if (signal?.aborted) throw new StoppedError();
    if (this.death) throw this.death;
    if (this.call) throw new Error(`${method} was called before the engine's last call had ended.`);
    const id = ++this.calls;
    const stop = (): void => (onStop === "kill" ? this.kill(new StoppedError()) : this.send({ type: "cancel", id }));
    signal?.addEventListener("abort", stop);
    try {
      return (await new Promise<unknown>((resolve, reject) => {
        this.call = { resolve, reject, onProgress };
        this.send({ type: "call", id, method, arguments: args });
      })) as Result;
    } finally {
      this.call = undefined;
      signal?.removeEventListener("abort", stop);
    }
  }

  /** The kernel holds nothing that isn't saved or can't be made again, so it needs no notice. */
  async close(): Promise<void> {
    this.kill(new StoppedError("The engine is closed."));
    await this.exited;
  }
}
