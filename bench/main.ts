// npm run bench -- [--only all|WORK,…] [--shape NAME] [--tokens N] [--rounds 3] [--compile off] [--peer present] [--no-peer] [--json FILE]

import { writeFile } from "node:fs/promises";
import { cpus } from "node:os";
import { parseArgs } from "node:util";
import { withScratchFolder } from "../src/support/files/scratch.js";
import { jsonText } from "../src/support/json.js";
import { bytes, count, table } from "../src/support/words.js";
import { gpuVerdicts, gpuVerdictsText } from "./gpu-targets.js";
import { adapterSize } from "./measurements/adapter-size.js";
import { chain } from "./measurements/chain.js";
import { decoding } from "./measurements/decoding.js";
import { decodingSteps } from "./measurements/decoding-steps.js";
import { engines } from "./measurements/engines.js";
import { memory } from "./measurements/memory.js";
import { ridgeWrite } from "./measurements/ridge.js";
import { loraShapes, loraShapesInFp8, peerShapes } from "./measurements/row-shapes.js";
import { servedRates, serving } from "./measurements/serving.js";
import { sharedMachine } from "./measurements/shared-machine.js";
import { evaluation, generalStep, loraStep, tttStep } from "./measurements/steps.js";
import { threePhases } from "./measurements/three-phases.js";
import { PEER_CHOICES } from "./peer.js";
import { SHAPES } from "./random-model.js";
import { display, type Measurement, memoryTolerance, type Setting, setUp, TOLERANCE } from "./setting.js";
import { verdictsOn, verdictsText } from "./targets.js";

const WORKS: Record<string, (setting: Setting) => AsyncGenerator<Measurement>> = {
  lora: loraStep,
  general: generalStep,
  memory,
  adapter: adapterSize,
  ttt: tttStep,
  ridge: ridgeWrite,
  evaluation,
  decoding,
  serving,
  chain,
  engines,
  shared: sharedMachine,
  async *shapes(setting) {
    yield* loraShapes(setting);
    yield* peerShapes(setting);
  },
  fp8: loraShapesInFp8,
  "decoding-steps": decodingSteps,
  served: servedRates,
  "three-phases": threePhases,
};

/** Those that have targets on each device. The others run only when named. */
const DEFAULT_WORKS = {
  cpu: ["lora", "general", "memory", "adapter", "decoding", "serving"],
  cuda: ["shapes", "fp8", "ttt", "ridge", "decoding-steps", "served", "three-phases", "memory"],
};
const WITH_PEER = ["lora", "general", "decoding", "evaluation", "chain", "shapes"];

const { values: options } = parseArgs({
  options: {
    only: { type: "string" },
    shape: { type: "string" },
    tokens: { type: "string" },
    rounds: { type: "string", default: "3" },
    compile: { type: "string", default: "auto" },
    peer: { type: "string", default: "install" },
    "no-peer": { type: "boolean", default: false },
    json: { type: "string", default: "bench.json" },
  },
});

const percent = (share: number, digits = 0): string => `${(100 * share).toFixed(digits)}%`;

function isFullSize({ info, shape, row }: Setting): boolean {
  return info.device === "cuda" && shape === "qwen3-8b" && row.length === SHAPES[shape].tokens;
}

function report(setting: Setting, measurements: Measurement[]): { text: string; failures: string[] } {
  const { info, rate, shape } = setting;
  const oursOf = (work: string): Measurement | undefined =>
    measurements.find((measurement) => measurement.work === work);
  const rows = measurements.map(({ work, who, seconds, tokens, peakBytes, predictedBytes, operations, gradNorm }) => [
    ...[
      work,
      who,
      seconds.toFixed(seconds < 1 ? 4 : 2),
      tokens ? count(tokens / seconds) : "",
      work === "Memory" ? "" : (seconds / (oursOf(work)?.seconds ?? seconds)).toFixed(2),
    ],
    ...[peakBytes, predictedBytes].map((size) => (size ? bytes(size) : "")),
    ...[operations ? percent(operations / seconds / rate) : "", gradNorm?.toPrecision(5) ?? ""],
  ]);
  const isOff = (value: number | undefined, expected: number | undefined, tolerance: number): boolean =>
    Boolean(value && expected && Math.abs(value / expected - 1) > tolerance);
  const failures = measurements.flatMap(({ work, who, gradNorm, peakBytes, predictedBytes }) => [
    ...(/^(TRL|PEFT|tfjs)/.test(who) && isOff(gradNorm, oursOf(work)?.gradNorm, TOLERANCE[info.precision as "float32"])
      ? [`${who} didn't do the same work: its gradient norm differs.`]
      : []),
    ...(isOff(predictedBytes, peakBytes, memoryTolerance(info.device))
      ? [`${who}: plan's memory is over ${percent(memoryTolerance(info.device))} off.`]
      : []),
  ]);
  const outside = oursOf("Chain")?.outsideEngine;
  const device = info.gpus?.[0]?.name ?? `${info.threads} threads of ${cpus()[0]?.model}`;
  const header = [
    "work",
    "by",
    "seconds",
    "tokens/s",
    "time, relative",
    "peak memory",
    "planned",
    "of the rate",
    "gradient norm",
  ];
  const parts = [
    `${shape} in ${info.precision} on ${device}, whose matrix-product rate is ${count(rate / 1e9)} GFLOP/s`,
    table([header, ...rows]),
    ...(outside === undefined ? [] : [`Outside the engine while training: ${percent(outside, 2)} of the time.`]),
    ...measurements.flatMap(({ who, speedKept }) =>
      speedKept ? `With ${who}, training keeps ${speedKept.toFixed(2)} of its speed.` : [],
    ),
    verdictsText(verdictsOn(measurements, info.device)),
    gpuVerdictsText(gpuVerdicts(measurements, isFullSize(setting))),
    ...failures,
  ];
  return { text: parts.filter(Boolean).join("\n\n"), failures };
}

await withScratchFolder(async (scratch) => {
  const named = options.only === "all" ? Object.keys(WORKS) : options.only?.split(",");
  function workOf(name: string): (setting: Setting) => AsyncGenerator<Measurement> {
    const work = WORKS[name];
    if (!work) throw new Error(`--only takes all, or some of ${Object.keys(WORKS).join(", ")}.`);
    return work;
  }
  const namedWorks = named?.map(workOf);
  const { shape, compile, tokens, rounds } = options;
  const needsPeer = !options["no-peer"] && (named ?? WITH_PEER).some((name) => WITH_PEER.includes(name));
  const peer = PEER_CHOICES.find((choice) => choice === (needsPeer ? options.peer : "none"));
  if (!peer) throw new Error(`--peer takes ${PEER_CHOICES.join(", ")}.`);
  const setting = await setUp(scratch, {
    shape,
    engine: { compile },
    tokens: Number(tokens) || undefined,
    rounds: Number(rounds),
    peer,
  });
  const measurements: Measurement[] = [];
  for (const work of namedWorks ?? DEFAULT_WORKS[setting.info.device === "cuda" ? "cuda" : "cpu"].map(workOf)) {
    for await (const measured of work(setting)) {
      display.line(`${measured.work}, ${measured.who}: ${measured.seconds.toPrecision(4)} s`);
      measurements.push(measured);
    }
  }
  const { text, failures } = report(setting, measurements);
  console.log(text);
  await writeFile(
    options.json,
    jsonText({
      shape: setting.shape,
      engine: setting.info,
      rate: setting.rate,
      measurements,
      targets: [...verdictsOn(measurements, setting.info.device), ...gpuVerdicts(measurements, isFullSize(setting))],
    }),
  );
  process.exitCode = failures.length > 0 ? 1 : 0;
});
