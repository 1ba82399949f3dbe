// Which peer gainchain is measured beside, and how the scripts in peers/ are run.
import { join } from "node:path";
import { execa } from "execa";
import { layeredPython } from "../scripts/layered-python.js";
import { cacheFolder, packageFolder } from "../src/support/places.js";

const PEERS = join(packageFolder, "bench", "peers");
const SCRIPTS = { TRL: "trl_peer.py", PEFT: "plain_peer.py" };

/** `install` gets TRL. `present` installs nothing: it takes the interpreter's TRL, or else its PEFT alone. */
export const PEER_CHOICES = ["install", "present", "none"] as const;
export type PeerChoice = (typeof PEER_CHOICES)[number];

export interface Peer {
  name: keyof typeof SCRIPTS;
  python: string;
  script: string;
}

export interface PeerFigures {
  seconds: number[];
  wallSeconds: number;
  gradNorm?: number;
  peakBytes: number;
}

export async function runScript<Figures>(
  python: string,
  script: string,
  input: object,
  more: Record<string, string> = {},
): Promise<Figures & { wallSeconds: number }> {
  const env = { HF_HUB_OFFLINE: "1", PYTHONDONTWRITEBYTECODE: "", ...more };
  const { stdout, durationMs } = await execa(python, [join(PEERS, script)], { input: JSON.stringify(input), env });
  return { ...JSON.parse(stdout.split("\n").at(-1) ?? ""), wallSeconds: durationMs / 1000 };
}

export async function findPeer(choice: PeerChoice, python: string, device: string): Promise<Peer | undefined> {
  if (choice === "none") return undefined;
  if (choice === "install") {
    const requirements = join(PEERS, device === "cuda" ? "requirements-gpu.txt" : "requirements.txt");
    return { name: "TRL", python: await layeredPython(cacheFolder("bench-trl"), requirements), script: SCRIPTS.TRL };
  }
  const { stdout } = await execa(python, ["-c", "import importlib.util as u; print(bool(u.find_spec('trl')))"]);
  const name = stdout.endsWith("True") ? "TRL" : "PEFT";
  return { name, python, script: SCRIPTS[name] };
}
