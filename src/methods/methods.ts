import type { z } from "zod";
import { lora, type loraSettings } from "./lora.js";
import type { Method } from "./method.js";
import { ttt, type tttSettings } from "./ttt.js";

export type MethodSettings = z.output<typeof loraSettings | typeof tttSettings>;

export function methodOf({ method }: MethodSettings): Method<MethodSettings> {
  return { lora, ttt }[method];
}
