// With the trackers' real clients, writing to files.
import { renameSync } from "node:fs";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { pickBy } from "es-toolkit";
import { execa } from "execa";
import { expect, test, vi } from "vitest";
import { resume, run, StoppedError } from "../../src/index.js";
import { packageFolder } from "../../src/support/places.js";
import { finish, follow, sharedEngine } from "../helpers/engine.js";
import { lines, scratch } from "../helpers/files.js";
import { sendJson, serve } from "../helpers/mock-server.js";
import { lora, tinyRecipe } from "../helpers/tiny-recipe.js";
import { HANGS, script } from "../machine/stubs.js";

const python = join(packageFolder, ".venv", "bin", "python");
const chainWith = (trackers) => tinyRecipe({ phases: [lora(2015), lora(2016)], trackers });
const wandbVariables = (folder) => ({
  WANDB_ERROR_REPORTING: "false",
  ...Object.fromEntries(["DIR", "CACHE_DIR", "CONFIG_DIR", "DATA_DIR"].map((name) => [`WANDB_${name}`, folder])),
});

test("each step and gain reaches both trackers, and MLflow has each once after a stop, a late start and a move", async () => {
  await sharedEngine();
  const store = scratch();
  const variables = {
    GAINCHAIN_PYTHON: python,
    MLFLOW_TRACKING_URI: `sqlite:///${store}/mlflow.db`,
    MLFLOW_DISABLE_TELEMETRY: "true",
    WANDB_MODE: "offline",
    ...wandbVariables(store),
  };
  for (const [name, value] of Object.entries(variables)) vi.stubEnv(name, value);
  const { file, out: first } = chainWith(undefined);
  let out = first;
  const onEvent = ({ type, phase }, stop) => type === "step" && phase === "2016-lora" && stop();
  expect((await follow((options) => run(file, { ...options, out }), { onEvent })).error).toBeInstanceOf(StoppedError);
  const tracked = (trackers) => finish((options) => resume(out, { ...options, set: [`trackers=[${trackers}]`] }));
  const { result, events } = await tracked("mlflow,wandb");
  expect(events.filter(({ type, message }) => type === "warning" && /gets no more/.test(message))).toEqual([]);
  out = `${first}-moved`;
  renameSync(first, out);
  await tracked("mlflow");

  const found = JSON.parse((await execa(python, [join(packageFolder, "tests/oracles/tracked.py"), store])).stdout);
  expect(found).toMatchObject({ runs: 1, status: "FINISHED", verdict: result.gain.verdict.headline });
  const gainOn2017 = ({ cells }) => cells.find(({ evalSet }) => evalSet === "2017").formatFree.balanced.gain;
  const expected = {
    ...Object.fromEntries(
      ["2015-lora", "2016-lora"].map((name) => [
        `${name}/loss`,
        lines(out, "phases", name, "steps.jsonl").map(({ loss }) => loss),
      ]),
    ),
    "gain/stateless/2017": result.gain.phases.map(gainOn2017),
  };
  expect(found.mlflow).toMatchObject({
    ...expected,
    "verdict/gain": [result.gain.walkForward.formatFree.balanced.gain],
  });
  for (const [key, values] of Object.entries(expected))
    expect(found.wandb.flatMap((point) => point[key] ?? [])).toEqual(values);
});

test.each([
  ["fails", () => script("echo 'ConnectionError: refused' >&2; echo more >&2; exit 1"), /ConnectionError: refused/],
  ["hangs", () => script(HANGS), /taken nothing for 5 seconds/],
  ["isn't there", () => join(scratch(), "python"), /ENOENT/],
])("a tracker that %s gets a warning, and the run finishes", async (_, interpreter, said) => {
  await sharedEngine();
  vi.stubEnv("GAINCHAIN_PYTHON", interpreter());
  vi.stubEnv("GAINCHAIN_TIMEOUT", "5");
  const { file, out } = chainWith(["mlflow"]);
  const { result, events } = await finish((options) => run(file, { ...options, out }));
  const warnings = events.filter(({ type, message }) => type === "warning" && message.startsWith("mlflow"));
  expect([result.gain.complete, warnings]).toMatchObject([true, [{ message: expect.stringMatching(said) }]]);
});

test("a run that was deleted in Weights & Biases, even twice, is sent under a new id", async () => {
  const streamed = [];
  const { url } = await serve(async (request, response) => {
    const { query = "", variables, files } = await json(request);
    if (files?.["wandb-history.jsonl"]) streamed.push([request.url, ...files["wandb-history.jsonl"].content]);
    const name = variables?.name;
    if (query.includes("upsertBucket") && ["abc", "abc-1"].includes(name)) {
      const message = `run ${name} was previously created and deleted; try a new run id`;
      return sendJson(response, 410, { errors: [{ message }] });
    }
    const answers = {
      viewer: { id: "v", entity: "team", username: "user" },
      upsertBucket: { bucket: { id: "b", name, project: { name: "gainchain", entity: { name: "team" } } } },
      createRunFiles: { runID: "b", uploadHeaders: [], files: [] },
    };
    sendJson(response, 200, { data: pickBy(answers, (_, field) => query.includes(field)) });
  });
  const messages = [
    { id: "abc", name: "chain", settings: {} },
    { axis: "one/step", points: [{ "one/step": 1, "one/loss": 2.5 }] },
  ];
  await execa(python, ["-B", join(packageFolder, "integrations/trackers/track.py"), "wandb"], {
    env: { ...wandbVariables(scratch()), WANDB_BASE_URL: url, WANDB_API_KEY: "0".repeat(40), WANDB_MODE: "online" },
    input: messages.map((message) => `${JSON.stringify(message)}\n`).join(""),
  });
  expect(streamed).toEqual([["/files/team/gainchain/abc-2/file_stream", expect.stringMatching(/"one\/loss": ?2.5/)]]);
});
