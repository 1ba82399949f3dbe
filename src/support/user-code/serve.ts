// The child's side of a UserProcess: it loads the user's module and answers calls.
import { realpathSync, statSync } from "node:fs";
import { createRequire, register } from "node:module";
import { dirname } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { inspect } from "node:util";
import { MessageChannel, receiveMessageOnPort, Worker } from "node:worker_threads";
import { createBirpc } from "birpc";
import { isLocal } from "./imports.js";
import { type ControllerSide, FAREWELL_SECONDS, type ModuleSide, type Reply } from "./protocol.js";

/**
 * A watchdog that kills the process group once the controller is gone. It has a thread, since the module may never
 * yield.
 */
const END_WITH_CONTROLLER = `
const { controller, graceMs } = require("node:worker_threads").workerData;
setInterval(() => process.ppid !== controller && setTimeout(() => process.kill(-process.pid, "SIGKILL"), graceMs), 200);`;

class ToolError extends Error {
  constructor(
    message: string,
    readonly index: number | undefined,
  ) {
    super(message);
  }
}

interface Controller {
  use<Value>(tool: string, ...args: unknown[]): Promise<Value>;
  progress(done: number): void;
}

/** The error's message, with the innermost line of the user's code. */
function faultOf(error: unknown): string {
  if (!(error instanceof Error)) return typeof error === "string" ? error : inspect(error, { depth: 1 });
  const packageUrl = new URL("../..", import.meta.url).href;
  const places = error.stack?.match(/file:\/\/[^\s)]+:\d+(?=:\d+\)?$)/gm) ?? [];
  const place = places.find((url) => !url.startsWith(packageUrl) && !url.includes("/node_modules/"));
  return place ? `${error.message} (at ${decodeURI(place).split("/").at(-1)})` : error.message;
}

/** `functionsOf` maps the module's default export to what the controller can call. `farewell` runs before exit. */
export function serve(
  functionsOf: (exported: unknown, controller: Controller) => Record<string, (...args: never[]) => unknown>,
  farewell?: () => Promise<unknown>,
): void {
  const workerData = { controller: Number(process.argv[2]), graceMs: farewell ? 1000 * FAREWELL_SECONDS : 0 };
  new Worker(END_WITH_CONTROLLER, { eval: true, execArgv: [], workerData }).unref();
  // Slurm signals every process of a job, and the controller needs this one until it has saved its state.
  for (const signal of ["SIGINT", "SIGTERM", "SIGUSR1"]) process.on(signal, () => {});
  process.on("disconnect", async () => {
    await farewell?.().catch(() => {});
    process.kill(-process.pid, "SIGKILL");
  });

  const controller: Controller = {
    async use<Value>(tool: string, ...args: unknown[]) {
      const reply = await remote.use(tool, args);
      if ("fault" in reply) throw new ToolError(reply.fault, reply.cause);
      return reply.value as Value;
    },
    progress: (done) => remote.progress(done),
  };
  let newlyLoaded = (): string[] => [];
  let functions: ReturnType<typeof functionsOf> = {
    async load(path: string) {
      newlyLoaded = watchLoading(realpathSync(path));
      functions = functionsOf((await import(pathToFileURL(path).href)).default, controller);
    },
  };
  async function call(name: string, args: unknown[]): Promise<Reply> {
    try {
      return { value: await functions[name]?.(...(args as never[])) };
    } catch (error) {
      return { fault: faultOf(error), cause: error instanceof ToolError ? error.index : undefined };
    }
  }
  const remote = createBirpc<ControllerSide, ModuleSide>(
    { call: async (name, args) => ({ ...(await call(name, args)), loaded: newlyLoaded() }) },
    {
      post: (data) => process.send?.(data, undefined, undefined, () => {}),
      on: (take) => process.on("message", take),
      timeout: -1,
      eventNames: ["progress"],
    },
  );
}

/** Node has no list of its ES modules, so a hook on the loader's thread reports each. */
const HOOKS = `
let port;
export const initialize = (data) => void (port = data);
export async function resolve(specifier, context, next) {
  const resolved = await next(specifier, context);
  if (resolved.url.startsWith("file:///")) port.postMessage(resolved.url);
  return resolved;
}`;

/** Returns a function that lists the local code and JSON loaded since its last call. `module` is a real path. */
function watchLoading(module: string): () => string[] {
  const folder = dirname(module);
  if (!isLocal(module, folder)) return () => [];
  const startedAt = Date.now();
  const { cache } = createRequire(module);
  const seen = new Set([module, ...Object.keys(cache)]);
  const { port1: reports, port2: port } = new MessageChannel();
  register(`data:text/javascript,${encodeURIComponent(HOOKS)}`, { data: port, transferList: [port] });

  /** A file that was written since the start is the module's output, such as a solution that it tries. */
  function isInput(file: string): boolean {
    const stats = statSync(file, { throwIfNoEntry: false });
    return stats?.isFile() === true && !(stats.mtimeMs > startedAt && stats.mtimeMs <= Date.now() + 1000);
  }
  return () => {
    const files = Object.keys(cache);
    for (let report = receiveMessageOnPort(reports); report; report = receiveMessageOnPort(reports))
      files.push(fileURLToPath(report.message));
    return files.filter((file) => !seen.has(file) && seen.add(file) && isLocal(file, folder) && isInput(file));
  };
}
