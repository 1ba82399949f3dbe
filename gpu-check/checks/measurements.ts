// The benchmark's measurements, as figures and checks.
import { type Measurement, TOLERANCE } from "../../bench/setting.js";
import type { Recorder } from "../runner/part.js";

/** Records each as it comes. The first is gainchain's, and the others' times are also given relative to it. */
export async function recordMeasurements(
  record: Recorder,
  work: AsyncIterable<Measurement>,
  rate: number,
): Promise<Measurement[]> {
  const measurements: Measurement[] = [];
  for await (const measured of work) {
    measurements.push(measured);
    const { seconds, tokens, operations } = measured;
    record.figure(measured.who, {
      ...measured,
      tokensPerSecond: tokens / seconds,
      relativeTime: seconds / (measurements[0]?.seconds ?? seconds),
      shareOfProductRate: operations && operations / seconds / rate,
    });
  }
  return measurements;
}

/** Fails if either is missing: a time is worth nothing unless the work was the same. */
export function checkSameGradient(record: Recorder, name: string, own?: Measurement, other?: Measurement): void {
  const gap = Math.abs((other?.gradNorm ?? NaN) / (own?.gradNorm ?? NaN) - 1);
  record.atMost(`gradient norm beside ${name}, relative gap`, gap, TOLERANCE.bfloat16);
}
