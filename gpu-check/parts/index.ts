import type { Part } from "../runner/part.js";
import { chain } from "./chain.js";
import { compiled } from "./compiled.js";
import { conformance } from "./conformance.js";
import { decoding } from "./decoding.js";
import { general } from "./general.js";
import { memory } from "./memory.js";
import { methods } from "./methods.js";
import { qlora } from "./qlora.js";
import { resume } from "./resume.js";
import { served } from "./served.js";
import { serving } from "./serving.js";
import { peer, speed, speedInFp8 } from "./speed.js";

/** In the order in which they run: whether it is right before how fast it is. */
export const PARTS: Part[] = [
  conformance,
  compiled,
  general,
  qlora,
  resume,
  serving,
  memory,
  speed,
  speedInFp8,
  peer,
  methods,
  decoding,
  served,
  chain,
];
