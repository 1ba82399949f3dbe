// What a checkpoint may hold besides weights. The kernel's layers/cartridge.py reads and writes these files.

import { existsSync } from "node:fs";
import { join } from "node:path";
import { openSafetensors } from "../in-process/safetensors.js";

export const CARTRIDGE_FILE = "state/cartridge.safetensors";
export const FAST_WEIGHTS_FILE = "state/fast-weights.safetensors";
export const KEPT_STATE_FILES = [CARTRIDGE_FILE, FAST_WEIGHTS_FILE];

export function keptStateFiles(folder: string): string[] {
  return KEPT_STATE_FILES.filter((file) => existsSync(join(folder, file)));
}

/** How much of the context the checkpoint's cartridge takes, if it has one. */
export async function prefixPositions(folder: string): Promise<number> {
  if (!keptStateFiles(folder).includes(CARTRIDGE_FILE)) return 0;
  const [first] = (await openSafetensors(join(folder, CARTRIDGE_FILE))).values();
  return first?.shape[0] ?? 0;
}
