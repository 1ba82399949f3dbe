// The targets for Qwen3-8B's shapes on one H100, and a table of how the measurements stand to them.
import { count, percent, table } from "../src/support/words.js";
import type { Measurement } from "./setting.js";
import { type Verdict, verdictWord } from "./targets.js";

/** How many times as fast as PEFT with Liger a step should be, by who takes it. */
const LEADS: Record<string, Record<string, number>> = {
  "lora 8x2048": { gainchain: 1.18, "gainchain, FP8": 1.6 },
  "lora 1x16384": { gainchain: 1.5, "gainchain, FP8": 1.85 },
};
const MOST_MILLISECONDS: Record<string, number> = {
  "lora 4x256": 70,
  "decoding adapter 1": 7,
  "decoding adapter 16": 7.5,
  "decoding adapter 64": 8.5,
  "decoding fast weights 16": 10,
};
const LEAST_TOKENS_A_SECOND: Record<string, number> = { "served 1": 135, "served 16": 1900, "served 64": 6000 };
const MOST_TTT_COST = 0.05;
const CHAIN = { seconds: 150, idleShare: 0.25 };

export interface GpuVerdict extends Verdict {
  work: string;
}

function judged({ id = "", who, seconds, tokens, idleShare, meanUse }: Measurement, other?: Measurement): Verdict[] {
  const milliseconds = 1000 * seconds;
  const time = `${milliseconds < 100 ? milliseconds.toFixed(2) : count(milliseconds)} ms`;
  const speed = `${time}, ${count(tokens / seconds)} tokens/s`;
  if (id === "chain") {
    const target = `${CHAIN.seconds} s`;
    const whole = { target, measured: `${seconds.toFixed(1)} s`, met: seconds <= CHAIN.seconds };
    if (idleShare === undefined || meanUse === undefined || !Number.isFinite(idleShare)) return [whole];
    const measured = `GPU idle for ${percent(idleShare)}, mean use ${percent(meanUse)}`;
    return [whole, { target: `under ${percent(CHAIN.idleShare)}`, measured, met: idleShare < CHAIN.idleShare }];
  }
  if (id === "ttt" && other) {
    const cost = seconds / other.seconds - 1;
    const measured = `${speed}, ${(100 * cost).toFixed(1)}% over a plain step`;
    return [{ target: percent(MOST_TTT_COST), measured, met: cost <= MOST_TTT_COST }];
  }
  const leastRate = LEAST_TOKENS_A_SECOND[id];
  if (leastRate) {
    const rate = tokens / seconds;
    return [{ target: `${count(leastRate)} tokens/s`, measured: `${count(rate)} tokens/s`, met: rate >= leastRate }];
  }
  const lead = other && other.seconds / seconds;
  const measured = lead ? `${speed}, ${lead.toFixed(2)}× ${other.who}` : speed;
  const leastLead = LEADS[id]?.[who];
  if (leastLead)
    return [{ target: `${leastLead}×`, measured, met: lead && other.who.endsWith("Liger") ? lead >= leastLead : null }];
  const most = who === "gainchain" && MOST_MILLISECONDS[id];
  return [most ? { target: `${most} ms`, measured, met: milliseconds <= most } : { target: "", measured, met: null }];
}

/** Nothing is judged unless `atFullSize`: on a GPU, at Qwen3-8B's shapes. */
export function gpuVerdicts(measurements: Measurement[], atFullSize: boolean): GpuVerdict[] {
  const listed = measurements.filter(({ id }) => id);
  return listed
    .filter(({ isBaseline }) => !isBaseline)
    .flatMap((ours) => {
      const baseline = listed.find(({ id, isBaseline }) => isBaseline && id === ours.id);
      const work = [ours.work, ours.who.replace(/^gainchain(, )?/, "")].filter(Boolean).join(", ");
      return judged(ours, baseline).map((verdict) => ({
        work,
        ...verdict,
        ...(!atFullSize && { target: "", met: null }),
      }));
    });
}

export function gpuVerdictsText(verdicts: GpuVerdict[]): string {
  if (verdicts.length === 0) return "";
  const rows = verdicts.map(({ work, measured, target, met }) => [work, measured, target, target && verdictWord(met)]);
  return table([["work", "measured", "target on an H100", ""], ...rows]);
}
