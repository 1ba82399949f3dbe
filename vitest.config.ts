import { tmpdir } from "node:os";
import { join } from "node:path";
import { defineConfig } from "vitest/config";

const harness = join(import.meta.dirname, "tests", "harness");

export default defineConfig({
  test: {
    include: ["tests/**/*.test.ts"],
    // The files that a worker runs share its modules and kernels.
    isolate: false,
    // More than two cores' worth, since many tests wait for a time-out or for another process.
    maxWorkers: 3,
    // Jobs make much short-lived garbage, and Node's default has it collected many times as often.
    execArgv: ["--max-semi-space-size=64"],
    testTimeout: 180_000,
    hookTimeout: 180_000,
    tags: [{ name: "long", description: "Left out of npm run test:quick" }],
    unstubEnvs: true,
    globalSetup: join(harness, "global-setup.ts"),
    alias: [{ find: /^vega(-lite)?$/, replacement: join(harness, "charts", "vega.mjs") }],
    env: {
      OMP_NUM_THREADS: "1",
      // Without cached bytecode, each start of Python compiles its libraries again.
      PYTHONDONTWRITEBYTECODE: "",
      PYTHONPATH: join(harness, "python"),
      // CUDA doesn't survive a fork, so GPU tests get no fork server.
      ...(!process.env.GAINCHAIN_TEST_GPU && { CUDA_VISIBLE_DEVICES: "", GAINCHAIN_TEST_FORK: "1" }),
      GAINCHAIN_TEST_FOLDER: join(tmpdir(), `gainchain-tests-${process.pid}`),
    },
  },
});
