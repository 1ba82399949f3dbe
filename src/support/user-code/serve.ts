// The child's side of a UserProcess: it loads the user's module and answers calls.
import { realpathSync } from "node:fs";
import { pathToFileURL } from "node:url";
import { inspect } from "node:util";
import { Worker } from "node:worker_threads";
import { createBirpc } from "birpc";
import { watchLoading } from "./loaded.js";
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
    readonly number: number | undefined,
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

/** `functionsOf` gets the module's default export, and gives what the controller can call. `farewell` runs before the process ends. */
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
      return { fault: faultOf(error), cause: error instanceof ToolError ? error.number : undefined };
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
