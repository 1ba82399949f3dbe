// A private Slurm on loopback, from Debian's slurmctld, slurmd, slurm-client and munge. It needs root.
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { chmodSync, existsSync, mkdirSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { hostname } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import { vi } from "vitest";
import { scratch, write } from "../helpers/files.js";

async function freePorts(count) {
  const servers = Array.from({ length: count }, () => createServer().listen(0, "127.0.0.1"));
  await Promise.all(servers.map((server) => once(server, "listening")));
  const ports = servers.map((server) => server.address().port);
  await Promise.all(servers.map((server) => once(server.close(), "close")));
  return ports;
}

/** Two nodes, both on this machine. Sets SLURM_CONF, and returns what stops it. */
export async function startCluster() {
  const folder = scratch();
  const [controllerPort, ...nodePorts] = await freePorts(3);
  const [key, socket] = [join(folder, "munge.key"), join(folder, "munge.socket")];
  writeFileSync(key, randomBytes(128), { mode: 0o600 });
  chmodSync(folder, 0o755);
  mkdirSync(join(folder, "state"));
  const configuration = `
ClusterName=test
SlurmctldHost=${hostname().split(".")[0]}(127.0.0.1)
SlurmctldPort=${controllerPort}
SlurmUser=root
AuthInfo=socket=${socket},cred_expire=5
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/linear
SchedulerParameters=sched_interval=2
SlurmdParameters=config_overrides
ReturnToService=2
StateSaveLocation=${folder}/state
SlurmdSpoolDir=${folder}/spool-%n
SlurmctldPidFile=${folder}/controller.pid
SlurmdPidFile=${folder}/%n.pid
SlurmctldLogFile=${folder}/controller.log
SlurmdLogFile=${folder}/%n.log
${nodePorts.map((port, node) => `NodeName=node${node} NodeHostname=host${node} NodeAddr=127.0.0.1 Port=${port} CPUs=2`).join("\n")}
PartitionName=main Nodes=ALL Default=YES MaxTime=INFINITE State=UP
`;
  process.env.SLURM_CONF = write(join(folder, "slurm.conf"), configuration);
  const start = (command, ...args) => execa(command, args, { reject: false, stdio: "ignore" });
  const files = ["pid", "log", "seed"].map((kind) => `--${kind}-file=${folder}/munge.${kind}`);
  const daemons = [start("munged", "--foreground", "--force", `--key-file=${key}`, `--socket=${socket}`, ...files)];
  await vi.waitUntil(() => existsSync(socket), { timeout: 20_000 });
  daemons.push(start("slurmctld", "-D"), ...nodePorts.map((_, node) => start("slurmd", "-D", "-N", `node${node}`)));
  const idle = async () =>
    (await execa("sinfo", ["--noheader", "--format=%D %T"], { reject: false })).stdout === "2 idle";
  await vi.waitUntil(idle, { timeout: 60_000, interval: 500 });
  return async () => {
    await execa("scancel", ["--partition=main"], { reject: false });
    for (const daemon of daemons) daemon.kill();
    await Promise.all(daemons);
  };
}
