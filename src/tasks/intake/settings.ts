import { z } from "zod";

export const watchSettings = z
  .strictObject({
    settle: z
      .number()
      .min(0)
      .max(86_400)
      .default(10)
      .describe("Seconds for which a file must be unchanged before it is read."),
    poll: z
      .number()
      .positive()
      .max(86_400)
      .default(30)
      .describe("Seconds between two looks at the files, with `--watch`."),
    takeOpen: z
      .boolean()
      .default(false)
      .describe("Trains on a period before it is complete. What comes for it later goes into the next phase."),
  })
  .describe("How a chain with `periods: all` takes in new files.");

export type WatchSettings = z.output<typeof watchSettings>;
