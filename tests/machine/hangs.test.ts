import { existsSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { EngineCrashError, EngineHangError } from "../../src/engines/contract.js";
import { openEngine } from "../../src/engines/open.js";
import { engineSettings } from "../../src/engines/settings.js";
import { TICK_SECONDS, Watchdog } from "../../src/engines/torch/watchdog.js";
import { status } from "../../src/index.js";
import { ends, gainchain, kernelProcesses } from "../helpers/command.js";
import { sharedEngine } from "../helpers/engine.js";
import { lines, scratch, text } from "../helpers/files.js";
import { startFreshKernels } from "../helpers/shortcuts.js";
import { tinyModel } from "../helpers/tiny-model.js";
import { lora, tinyRecipe } from "../helpers/tiny-recipe.js";
import { HANGS, inKernel, notingJob, script } from "./stubs.js";

/** The seconds until it finds a hang, or undefined if it doesn't within `seconds`. */
function watchFor(watchdog, seconds, sign, isStopping = false) {
  for (let passed = 0; passed < seconds; passed += TICK_SECONDS) {
    if (sign) watchdog.heard(sign);
    if (watchdog.tick(isStopping)) return passed;
  }
}

function watching(method, timeout = 120) {
  const watchdog = new Watchdog(timeout);
  watchdog.began(method);
  return watchdog;
}

test("time counts from the last progress, which a heartbeat isn't", () => {
  const watchdog = watching("load");
  expect(watchFor(watchdog, 5000, "progress")).toBeUndefined();
  expect(watchFor(watchdog, 5000, "heartbeat")).toBe(900 - TICK_SECONDS);
  expect(watchFor(watching("load"), 5000)).toBe(120);
  expect(watchFor(watching("load", 200), 5000, "heartbeat")).toBe(3000);
  expect(watchFor(new Watchdog(120), 5000, "heartbeat")).toBeUndefined();
});

test("after a stop a hang is given seconds, but a kernel that is always slow keeps its pace", () => {
  expect(watchFor(watching("score"), 100, "heartbeat", true)).toBe(5);
  expect(watchFor(watching("save_state"), 100, undefined, true)).toBe(5);
  expect(watchFor(watching("save_state"), 100, "heartbeat", true)).toBe(15);
  expect(watchFor(watching("save_state"), 800, "progress", true)).toBeUndefined();
  const slow = watching("forward_backward");
  watchFor(slow, 20, "heartbeat");
  slow.ended();
  slow.began("forward_backward");
  expect(watchFor(slow, 100, "heartbeat", true)).toBe(60);
});

/** A process outside the kernel's group that keeps its pipes open. */
function straggler() {
  const file = join(scratch(), "pid");
  onTestFinished(() => void process.kill(Number(text(file)), "SIGKILL"));
  return `setsid sleep 600 & echo $! >${file}; sleep 0.2`;
}

test("a kernel that never starts is a hang, and is closed though something holds its pipes", async () => {
  vi.stubEnv("GAINCHAIN_TIMEOUT", "2");
  vi.stubEnv("GAINCHAIN_PYTHON", script(`${straggler()}; ${HANGS}`));
  const error = await openEngine(engineSettings.parse({}), notingJob()).catch((thrown) => thrown);
  expect(error).toBeInstanceOf(EngineHangError);
  expect(error.message).toMatch(/hung while starting: it made no progress for 2 seconds.*GAINCHAIN_TIMEOUT/s);
});

test("a crash is seen as one though something holds the kernel's pipes", async () => {
  vi.stubEnv("GAINCHAIN_PYTHON", script(`${straggler()}; echo gainchain-pulse; echo lost >&2; exit 3`));
  const error = await openEngine(engineSettings.parse({}), notingJob()).catch((thrown) => thrown);
  expect([error.constructor, error.message]).toEqual([EngineCrashError, "The kernel exited with status 3.\nlost"]);
});

describe("with a real kernel", { tags: ["long"] }, () => {
  const TIMEOUT = 8;
  // The fork server shows no progress while it imports, so it must be up before the time-out is shortened.
  beforeAll(async () => {
    await sharedEngine();
  });

  test("work that outlasts the time-out goes on, though only the second rank has any", async () => {
    vi.stubEnv("GAINCHAIN_TIMEOUT", String(TIMEOUT));
    // Each of these takes longer than the time-out in all, and a fraction of it for each piece.
    inKernel(`from transformers import core_model_loading
from gainchain_kernel.models.decoder_layer import DecoderLayer
def slowed(work, seconds):
    return lambda *args, **named: (time.sleep(seconds), work(*args, **named))[1]
def with_slow_backward(*args, forward=DecoderLayer.forward):
    hidden, update = forward(*args)
    update.register_hook(lambda _: time.sleep(${TIMEOUT / 3}))
    return hidden, update
if os.environ["RANK"] == "1":
    core_model_loading.set_param_for_module = slowed(core_model_loading.set_param_for_module, ${TIMEOUT / 30})
    DecoderLayer.forward = with_slow_backward`);
    const engine = await openEngine(engineSettings.parse({ processes: 2, sharding: "off" }), notingJob());
    onTestFinished(() => engine.close());
    await engine.load(tinyModel());
    await engine.beginPhase({ seed: 1, lora: null, ttt: null, tensors: "all" });
    const row = { tokens: Int32Array.of(1, 2, 3), nextTokenWeight: 1 };
    const [first, second] = await engine.forwardBackward([row, row]);
    expect([first > 0, second]).toEqual([true, first]);
  });

  /** Rank `rank` does `hang` in its sixth step, in the first kernel only. Returns a file that says it has. */
  function hangingOnce(hang, rank = 0) {
    const mark = join(scratch(), "hung");
    inKernel(`steps = []
def optim_step(*args, step=Engine.optim_step, **named):
    steps.append(1)
    if len(steps) == 6 and os.environ.get("RANK", "0") == "${rank}" and not os.path.exists("${mark}"):
        open("${mark}", "w").close()
        ${hang}
    return step(*args, **named)
Engine.optim_step = optim_step`);
    return mark;
  }
  const [SPINS, FREEZES] = ["while True: pass", "import signal; os.kill(os.getpid(), signal.SIGSTOP)"];

  function start(processes) {
    const { file, out } = tinyRecipe({ engine: { processes }, phases: [lora(2015, { steps: 8, saveEvery: 4 })] });
    return { out, child: gainchain(["run", file, "--out", out]) };
  }

  test.each([
    [SPINS, 1],
    [FREEZES, 2],
  ])("a rank that does `%s`, among %i, is restarted from the last state", async (hang, processes) => {
    vi.stubEnv("GAINCHAIN_TIMEOUT", String(TIMEOUT));
    hangingOnce(hang, processes - 1);
    const { out, child } = start(processes);
    const { exitCode, stderr } = await child;
    expect(stderr).toMatch(/hung in optim_step: it made no progress for 8 seconds. Restarting it.*after step 4/s);
    expect([exitCode, lines(out, "phases/2015-lora/steps.jsonl").length]).toEqual([0, 8]);
  });

  describe("that is the controller's own child", () => {
    startFreshKernels();

    test.each([
      [FREEZES, 1],
      [SPINS, 2],
    ])("SIGTERM ends a run whose rank does `%s`, among %i", async (hang, processes) => {
      const mark = hangingOnce(hang, processes - 1);
      const { out, child } = start(processes);
      await child.until(() => existsSync(mark));
      const kernel = await kernelProcesses(child);
      // Not child.kill, which follows it with SIGKILL.
      process.kill(child.pid, "SIGTERM");
      const { exitCode, stderr } = await child;
      expect(stderr).toMatch(/hung in optim_step: it made no progress for \d(\.\d+)? seconds. Stopping without it/);
      expect([exitCode, (await status(out)).state]).toEqual([75, "stopped"]);
      expect(await Promise.all(kernel.map(ends))).toEqual(kernel.map(() => true));
    });
  });
});
