// How a recipe names a span of time.
import { z } from "zod";

/** The keys by which a phase names its periods. Each kind of task takes one of the two pairs. */
export const PLACE_KEYS = ["period", "periods", "stage", "stages"] as const;

const SPELLING = /^\d{4}(-?[Qq][1-4]|-(0[1-9]|1[0-2]))?$/;
const HOW_TO_WRITE = { error: "must be a year, quarter or month, written as 2015, 2015-Q1 or 2015-03" };

export const periodSchema = z
  .union(
    [z.int().min(1000, HOW_TO_WRITE).max(9999, HOW_TO_WRITE), z.string().regex(SPELLING, HOW_TO_WRITE)],
    HOW_TO_WRITE,
  )
  .transform((period) => String(period).replace(/-?q/i, "-Q"));
