#!/usr/bin/env node
// Nothing is imported before the handlers are in place: on an unhandled SIGUSR1, Node opens a debugger.

/** npm and other launchers pass on the terminal's Ctrl-C, so one key press can arrive twice. */
const SAME_PRESS_MS = 100;
const EXIT_STOPPED = 75;

const stop = new AbortController();
let interruptedAt: number | undefined;

for (const signal of ["SIGINT", "SIGTERM", "SIGUSR1"] as const) {
  process.on(signal, () => {
    if (signal === "SIGINT") {
      interruptedAt ??= performance.now();
      // The kernel ends by itself once its socket closes.
      if (performance.now() - interruptedAt > SAME_PRESS_MS) process.exit(EXIT_STOPPED);
    }
    stop.abort(signal);
  });
}

// A run must outlive a closed pipe or terminal.
for (const stream of [process.stdout, process.stderr]) stream.on("error", () => {});

const { main } = await import("./program.js");
process.exitCode = await main(process.argv.slice(2), stop.signal);
