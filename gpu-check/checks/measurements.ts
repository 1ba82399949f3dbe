// The benchmark's measurements, as results and checks.
import { type Measurement, TOLERANCE } from "../../bench/setting.js";
import type { Recorder } from "../runner/part.js";

/** Records each as it comes. A step whose gradient isn't finite skips the optimiser, so its time doesn't count. */
export async function recordMeasurements(record: Recorder, work: AsyncIterable<Measurement>): Promise<Measurement[]> {
  const measurements: Measurement[] = [];
  for await (const measured of work) {
    const name = `${measured.work}, ${measured.who}`;
    measurements.push(measured);
    record.measurement(measured);
    console.error(`  ${name}: ${measured.seconds.toPrecision(4)} s`);
    if (measured.gradNorm !== undefined) record.atLeast(`${name}: gradient norm`, measured.gradNorm, Number.MIN_VALUE);
  }
  return measurements;
}

/** Fails if either norm is missing: a time is worth nothing unless the work was the same. */
export function checkSameGradient(record: Recorder, ours: Measurement, other: Measurement | undefined): void {
  const gap = Math.abs((ours.gradNorm ?? NaN) / (other?.gradNorm ?? NaN) - 1);
  record.atMost(`${ours.work}, ${ours.who}: gradient norm, gap to ${other?.who}'s`, gap, TOLERANCE.bfloat16);
}
