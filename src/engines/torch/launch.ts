// The command that starts a kernel: one process, torchrun on this node, or torchrun on each node of a Slurm job.
import { once } from "node:events";
import { type AddressInfo, createServer } from "node:net";
import { hostname } from "node:os";
import { InputError } from "../../support/errors.js";
import type { EngineSettings } from "../settings.js";

export interface Launch {
  command: string;
  args: string[];
  env: Record<string, string>;
  /** Whether to kill its whole process group, since GAINCHAIN_PYTHON may be a script that starts the interpreter. */
  withGroup: boolean;
}

async function freePort(): Promise<number> {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  await once(server.close(), "close");
  return port;
}

export async function launchOf(python: string, socket: string, { processes, nodes }: EngineSettings): Promise<Launch> {
  if (processes * nodes === 1)
    return { command: python, args: ["-m", "gainchain_kernel", socket], env: {}, withGroup: true };
  const {
    SLURM_JOB_NUM_NODES: allotted = "0",
    SLURMD_NODENAME: thisNode,
    GAINCHAIN_HOST: host = hostname(),
  } = process.env;
  const master = nodes > 1 ? host : "127.0.0.1";
  const torchrun = ["-m", "gainchain_kernel.launch", socket, nodes, processes, master, await freePort()].map(String);
  if (nodes === 1) {
    const env: Launch["env"] = process.platform === "linux" ? { GLOO_SOCKET_IFNAME: "lo" } : {};
    return { command: python, args: torchrun, env, withGroup: true };
  }
  if (Number(allotted) < nodes || !thisNode) {
    throw new InputError(
      `engine.nodes is ${nodes}, which needs a Slurm job of as many. Use "gainchain submit", or set it to 1.`,
    );
  }
  // A batch script runs on its job's first node, which is where srun puts the first task, and so rank 0.
  const cpus = process.env.SLURM_CPUS_PER_TASK;
  const step = [
    `--nodes=${nodes}`,
    `--ntasks=${nodes}`,
    "--ntasks-per-node=1",
    ...(cpus ? [`--cpus-per-task=${cpus}`] : []),
  ];
  // With --overlap, a restarted kernel needn't wait until Slurm has cleared the last one away.
  const args = [...step, "--kill-on-bad-exit=1", "--overlap", "--export=ALL", python, ...torchrun];
  // The ranks aren't our descendants. srun has a child that outlives it to have Slurm kill them, frozen or not.
  return { command: "srun", args, env: {}, withGroup: false };
}
