// What a state has learned that isn't in its weights, and so is lost on any tool that reads only those.

import { type Memory, tidied } from "../../core/memory.js";
import { CARTRIDGE_FILE, keptStateFiles } from "../../engines/checkpoint/state-files.js";

const TEXT_PARTS = {
  examples: "examples",
  documents: "documents",
  readings: "documents for the fast weights",
  playbook: "playbook",
  notes: "notes",
  instruction: "instruction",
} satisfies Record<Exclude<keyof Memory, "readUntil">, string>;

/** Names the parts that hold text. Each is training rows, or was written from them and may quote them. */
export function textInMemory(memory: Memory = {}): string[] {
  const held = tidied(memory);
  return Object.entries(TEXT_PARTS).flatMap(([part, name]) => (part in held ? name : []));
}

export function tensorsBesideWeights(folder: string): string[] {
  return keptStateFiles(folder).map((file) => (file === CARTRIDGE_FILE ? "cartridge" : "carried fast weights"));
}
