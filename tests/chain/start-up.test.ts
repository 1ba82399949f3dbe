// The kernel starts while data is prepared, and the run says how busy it was.
import { existsSync } from "node:fs";
import { expect, test } from "vitest";
import { openEngine } from "../../src/engines/open.js";
import { report, resultOf, resume, run } from "../../src/index.js";
import { finish, follow } from "../helpers/engine.js";
import { json, text } from "../helpers/files.js";
import { startFreshKernels } from "../helpers/shortcuts.js";
import { lora, tinyRecipe } from "../helpers/tiny-recipe.js";

startFreshKernels();

const costOf = ({ summary }) => summary.points.find(({ topic }) => topic === "Cost").text;

test("a new run starts its kernel before it has a plan, and loads the base model once", async () => {
  const { file, out, recipe } = tinyRecipe({ phases: [lora(2015)] });
  const loads = [];
  let planAtStart: unknown;
  const wrap = (engine) => ({
    ...engine,
    load(folder, options) {
      loads.push(folder);
      return engine.load(folder, options);
    },
  });
  const { enginesOpened } = await finish(
    (options) =>
      run(file, {
        ...options,
        out,
        openEngine(...given) {
          planAtStart = json(out, "run.json").plan;
          return options.openEngine(...given);
        },
      }),
    { wrap },
  );
  expect([planAtStart, enginesOpened]).toEqual([null, 1]);
  expect(loads.filter((folder) => folder === recipe.model)).toHaveLength(1);
  expect((await finish((options) => run(file, { ...options, out }))).enginesOpened).toBe(0);
});

test("a recipe that is wrong before any data is read starts no kernel", async () => {
  const { file, out } = tinyRecipe({ phases: [lora(2015, { layers: [99] })] });
  const { error, enginesOpened } = await follow((options) => run(file, { ...options, out }));
  expect([error.name, enginesOpened]).toEqual(["RecipeError", 0]);
});

test.each([
  ["data that is refused", 1999, "RecipeError"],
  ["a stop", 2015, "StoppedError"],
])("%s leaves no kernel behind", async (_, period, name) => {
  const { file, out } = tinyRecipe({ phases: [lora(period)] });
  const stopper = new AbortController();
  const started = [];
  function opening(...given) {
    started.push(openEngine(...given));
    if (name === "StoppedError") stopper.abort();
    return started.at(-1);
  }
  await expect(resultOf(run(file, { out, signal: stopper.signal, openEngine: opening }))).rejects.toMatchObject({
    name,
  });
  expect(started).toHaveLength(1);
  await expect(started[0].then((engine) => engine.peakMemory())).rejects.toMatchObject({ name: "StoppedError" });
  expect(existsSync(out)).toBe(name === "StoppedError");
});

test("the cost says how busy the device was, over all the commands that computed", async () => {
  const { file, out } = tinyRecipe({ phases: [lora(2015, { epochs: 2 })] });
  await follow((options) => run(file, { ...options, out }), { onEvent: ({ type }, stop) => type === "step" && stop() });
  const stopped = json(out, "run.json").time;
  const { result } = await finish((options) => resume(out, options));
  const { time } = json(out, "run.json");
  expect(stopped.busySeconds).toBeGreaterThan(0);
  expect(time.busySeconds).toBeGreaterThan(stopped.busySeconds);
  expect(time.wallSeconds - time.busySeconds).toBeGreaterThan(stopped.wallSeconds - stopped.busySeconds);

  const said = `training or evaluating for ${Math.round((100 * time.busySeconds) / time.wallSeconds)}% of the run`;
  expect(costOf(result)).toContain(said);
  expect(text(out, "report.html")).toContain(said);
  expect(costOf((await finish((options) => resume(out, options))).result)).toBe(costOf(result));
  expect(costOf(await resultOf(report([out])))).toBe(costOf(result));
});
