import { expect } from "vitest";
import { fingerprint } from "../helpers/files.js";

/** Another processor rounds otherwise. */
export function near(value, digits) {
  if (typeof value === "number") return expect.closeTo(value, digits);
  if (value === null || typeof value !== "object") return value;
  if (Array.isArray(value)) return value.map((item) => near(item, digits));
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, near(item, digits)]));
}

/** Every gain and interval of a gain.json, by its place. */
export function gainsIn(value, place = "") {
  if (value === null || typeof value !== "object") return {};
  const { n, reward, controlReward, gain, interval } = value;
  const own = interval && "controlReward" in value && { [place]: { n, reward, controlReward, gain, interval } };
  return Object.assign({}, own, ...Object.entries(value).map(([key, item]) => gainsIn(item, `${place}/${key}`)));
}

export const learned = (folder) =>
  Object.entries(fingerprint(folder)).filter(([file]) => /safetensors$|phase\.json$|steps\.jsonl$/.test(file));
