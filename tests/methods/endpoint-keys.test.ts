// OpenAI's key and its other variables go to no other endpoint, unless a recipe names the key.
import { join } from "node:path";
import { beforeEach, expect, test, vi } from "vitest";
import { keyVariableOf } from "../../src/core/generate/endpoint-settings.js";
import { resume } from "../../src/index.js";
import { reflectorSettings, reflectRemotely } from "../../src/learn/reflection/reflector.js";
import { readRecipe } from "../../src/recipe/read.js";
import { readForRun } from "../../src/recipe/read-for-run.js";
import { RunFolder } from "../../src/store/run/run-folder.js";
import { writeJobRecipe } from "../../src/store/run/slurm-files.js";
import { SweepFolder } from "../../src/store/run/sweep.js";
import { counting, environmentRecipe } from "../environments/helpers.js";
import { finish } from "../helpers/engine.js";
import { json, scratch, write } from "../helpers/files.js";
import { followRun } from "../helpers/learning.js";
import { mockEndpoint } from "../helpers/mock-endpoint.js";
import { clearNetworkVariables } from "../helpers/mock-server.js";
import { watchedJob } from "../hub/helpers.js";

beforeEach(() => {
  clearNetworkVariables();
  for (const name of ["API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"]) vi.stubEnv(`OPENAI_${name}`, `secret-${name}`);
  vi.stubEnv("OPENAI_CUSTOM_HEADERS", "X-Gateway: secret-gateway\nAuthorization: Bearer secret-header");
});

/** `secrets` are those of the variables above that the mock has been sent. */
async function listening(reply = () => "Fine") {
  const secrets = new Set();
  const mock = await mockEndpoint((_, { req }) => {
    for (const secret of req.rawHeaders.join(" ").match(/secret-\w+/g) ?? []) secrets.add(secret);
    return reply();
  });
  return { mock, secrets };
}

function reflect(endpoint) {
  const settings = reflectorSettings.parse({ endpoint });
  return reflectRemotely(["a"], settings, settings.endpoint, watchedJob());
}

test.for([
  [undefined, []],
  ["OPENAI_API_KEY", ["secret-API_KEY"]],
  ["UNSET_KEY", []],
])("with keyVariable %s, another endpoint gets only %j", async ([keyVariable, sent]) => {
  const [{ mock, secrets }, other] = await Promise.all([listening(), listening()]);
  vi.stubEnv("OPENAI_BASE_URL", other.mock.endpoint.url);
  await reflect({ ...mock.endpoint, keyVariable });
  expect([[...secrets], mock.requests.length, other.mock.requests]).toEqual([sent, 1, []]);
});

test("an endpoint that wants a key is told how to get one", async () => {
  const { mock } = await listening(() => 401);
  await expect(reflect(mock.endpoint)).rejects.toThrow(/No key was sent. Name its variable in keyVariable/);
});

test.for([
  ["https://api.openai.com/v1", "OPENAI_API_KEY"],
  ["https://EU.api.openai.com/v1/", "OPENAI_API_KEY"],
  ["http://api.openai.com/v1", undefined],
  ["https://api.openai.com.example/v1", undefined],
  ["https://notapi.openai.com/v1", undefined],
  ["https://gateway.example/api.openai.com", undefined],
])("the key of %s is by default %s", ([url, variable]) => {
  expect(keyVariableOf({ url })).toBe(variable);
});

/** As release 7ab7e41 stored it: with the variable filled in, and no list of kept defaults. */
function asFormerlyStored({ keptDefaults: _, ...record }) {
  return JSON.stringify(record, (_, value) =>
    value?.url && value.model ? { ...value, keyVariable: "OPENAI_API_KEY" } : value,
  );
}

test.for([
  ["the former default", asFormerlyStored, undefined, []],
  ["a variable that its recipe named", JSON.stringify, "OPENAI_API_KEY", ["secret-API_KEY"]],
])("a resumed run that has %s sends a key only if it was named", async ([, stored, keyVariable, sent]) => {
  let isUp = false;
  const { mock, secrets } = await listening(() => (isUp ? "Fine" : 400));
  const stage = { actor: { ...mock.endpoint, keyVariable } };
  const chain = environmentRecipe(counting(), [{ method: "ace" }], { stage });
  expect((await followRun(chain)).error.message).toMatch(/failed: 400/);
  write(join(chain.out, "run.json"), stored(json(chain.out, "run.json")));
  secrets.clear();
  isUp = true;
  await finish((options) => resume(chain.out, options));
  expect([...secrets]).toEqual(sent);
  expect(json(chain.out, "run.json").recipe.stages[0].actor.keyVariable).toBe(keyVariable);
});

test("a stored sweep loses the former default, and keeps another variable", async () => {
  const sweep = new SweepFolder(scratch());
  const teacher = { url: "http://localhost:8000/v1", model: "mock", retries: 5 };
  const phases = ["OPENAI_API_KEY", "MY_KEY"].map((keyVariable) => ({ teacher: { ...teacher, keyVariable } }));
  write(sweep.record, { formatVersion: 1, runs: [{ recipe: { phases } }] });
  const [{ recipe }] = (await sweep.read()).runs;
  expect(recipe.phases.map((phase) => phase.teacher.keyVariable)).toEqual([undefined, "MY_KEY"]);
});

test.for([
  ["an earlier release", ({ slurm }, recipe) => slurm.ledger.write(slurm.recipe, JSON.stringify(recipe)), undefined],
  ["this release", writeJobRecipe, "OPENAI_API_KEY"],
])("a job that %s submitted keeps the variable only if it was named", async ([, writeCopy, keyVariable]) => {
  const actor = { url: "http://localhost:8000/v1", model: "mock", keyVariable: "OPENAI_API_KEY" };
  const chain = environmentRecipe(counting(), [{ method: "icl" }], { stage: { actor } });
  const folder = new RunFolder(chain.out);
  await writeCopy(folder, (await readRecipe(chain.file)).recipe);
  const { draft } = await readForRun(folder.slurm.recipe, chain, watchedJob());
  expect([draft.problems.any, draft.recipe.stages[0].actor.keyVariable]).toEqual([false, keyVariable]);
});
