// How busy the first GPU is during some work, by nvidia-smi's samples.
import { mean } from "es-toolkit";
import { execa } from "execa";

const SAMPLE_MS = 200;
/** A sample counts as idle if kernels ran for less than this share of it. */
const IDLE_BELOW = 0.1;

export interface GpuUse {
  idleShare: number;
  meanUse: number;
}

export async function gpuUseDuring(work: () => Promise<void>): Promise<GpuUse> {
  const gpu = process.env.CUDA_VISIBLE_DEVICES?.split(",")[0] || "0";
  const query = ["--query-gpu=utilization.gpu", "--format=csv,noheader,nounits"];
  const sampler = execa("nvidia-smi", [`--id=${gpu}`, ...query, `--loop-ms=${SAMPLE_MS}`], { reject: false });
  // At an interrupt it writes out what it has buffered.
  await work().finally(() => sampler.kill("SIGINT"));
  const { stdout, message } = await sampler;
  const shares = (stdout?.match(/^\d+$/gm) ?? []).map((percent) => Number(percent) / 100);
  if (shares.length === 0) console.error(`nvidia-smi gave no samples. ${message ?? stdout}`);
  return { idleShare: shares.filter((share) => share < IDLE_BELOW).length / shares.length, meanUse: mean(shares) };
}
