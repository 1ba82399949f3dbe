// Turns off the two shortcuts in tests/harness, for the tests of the file or `describe` block that calls these.
import { beforeAll } from "vitest";

// vi.stubEnv wouldn't do, since vitest undoes it before each test.
function setForSuite(name, value) {
  beforeAll(() => {
    const usual = process.env[name];
    process.env[name] = value;
    return () => {
      process.env[name] = usual ?? "";
    };
  });
}

/** Reports get real charts, where they would be blank. Call it before any `beforeAll` that runs a job. */
export const drawCharts = () => setForSuite("GAINCHAIN_TEST_CHARTS", "1");

/** Each kernel is a new interpreter and the controller's own child, where it would be a fork behind a proxy. */
export const startFreshKernels = () => setForSuite("GAINCHAIN_TEST_FORK", "");
