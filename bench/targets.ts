// What the measurements should show, and whether they do.
import { median, minBy } from "es-toolkit";
import { bytes, percent } from "../src/support/words.js";
import { type Measurement, memoryTolerance } from "./setting.js";

export interface Verdict {
  target: string;
  measured: string;
  /** Null where a side didn't run. */
  met: boolean | null;
}

const MOST_ADAPTER_BYTES = 1e9;

/** How many times as fast as the peer's best each work should be on a CPU. A GPU's are in gpu-targets.ts. */
const LEADS = { "LoRA step": 1.8, Decoding: 1.5, "General path": 1 };

/** By the turns in which both were timed, where they took turns. */
function leadOver(peers: Measurement[], ours: Measurement, work: string, lead: number): Verdict {
  const ratiosOf = (peer: Measurement): number[] => peer.ratios ?? [peer.seconds / ours.seconds];
  const best = minBy(peers, (peer) => median(ratiosOf(peer)));
  const target = `${work}: ${lead}× the speed of the peer's best`;
  if (!best) return { target, measured: "no peer ran", met: null };
  const ratios = ratiosOf(best);
  const [least, most] = [Math.min(...ratios), Math.max(...ratios)].map((ratio) => ratio.toFixed(2));
  const spread = ratios.length > 1 ? `, from ${least} to ${most} in ${ratios.length} turns` : "";
  return { target, measured: `${median(ratios).toFixed(2)}× (${best.who})${spread}`, met: median(ratios) >= lead };
}

function servingVerdicts(measurements: Measurement[]): Verdict[] {
  return measurements.flatMap(({ work, who, ratios = [] }): Verdict[] => {
    if (work !== "Serving" || who === "one client") return [];
    const isSchema = who.includes("schema");
    const factors = ratios.map((ratio) => (isSchema ? ratio : 1 / ratio));
    const measured = `${median(factors).toFixed(2)}×, from ${Math.min(...factors).toFixed(2)} to ${Math.max(...factors).toFixed(2)}`;
    return isSchema
      ? [{ target: "Serving: a schema takes at most 1.15× the time a token", measured, met: median(factors) <= 1.15 }]
      : [{ target: "Serving: 16 clients get 4× the tokens a second of one", measured, met: median(factors) >= 4 }];
  });
}

/** Of the targets that these measurements bear on. Where gainchain was measured in several ways, its fastest counts. */
export function verdictsOn(measurements: Measurement[], device: string): Verdict[] {
  const speeds = Object.entries(device === "cpu" ? LEADS : {}).flatMap(([work, lead]): Verdict[] => {
    const all = measurements.filter((measurement) => measurement.work === work);
    const isOurs = ({ who }: Measurement): boolean => who.startsWith("gainchain");
    const ours = minBy(all.filter(isOurs), ({ seconds }) => seconds);
    if (!ours) return [];
    const peers = all.filter((measured) => !isOurs(measured));
    return [leadOver(peers, ours, work, lead)];
  });
  const sizes = measurements.flatMap(({ work, who, peakBytes, predictedBytes, diskBytes }): Verdict[] => {
    if (diskBytes) {
      const target = `${work}: under ${bytes(MOST_ADAPTER_BYTES)}`;
      return [{ target, measured: bytes(diskBytes), met: diskBytes < MOST_ADAPTER_BYTES }];
    }
    if (work !== "Memory" || !peakBytes || !predictedBytes) return [];
    const gap = predictedBytes / peakBytes - 1;
    const measured = `${bytes(predictedBytes)} for ${bytes(peakBytes)}, ${percent(Math.abs(gap))} ${gap < 0 ? "under" : "over"}`;
    return [
      {
        target: `Plan of ${who}: within ${percent(memoryTolerance(device))}`,
        measured,
        met: Math.abs(gap) <= memoryTolerance(device),
      },
    ];
  });
  return [...speeds, ...sizes, ...servingVerdicts(measurements)];
}

export const verdictWord = (met: boolean | null): string => (met === null ? "not judged" : met ? "met" : "missed");

export function verdictsText(verdicts: Verdict[]): string {
  return verdicts
    .map(({ target, measured, met }) => `${verdictWord(met).padEnd(11)}${target}. Measured: ${measured}.`)
    .join("\n");
}
