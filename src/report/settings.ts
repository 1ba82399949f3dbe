import { z } from "zod";

/** Neither setting changes a run, so `report` can override them afterwards. */
export const reportSettings = z.strictObject({
  pricePerHour: z.number().min(0).optional().describe("Of one device, in any currency. The report then shows money."),
  clusterBy: z
    .enum(["row", "company"])
    .default("company")
    .describe(
      "`company` widens intervals where one company's filings, or one document's questions, succeed or fail together. `row` takes them as independent.",
    ),
});

export type ReportSettings = z.output<typeof reportSettings>;

export const trackerSettings = z
  .array(z.enum(["mlflow", "wandb"]))
  .optional()
  .describe("Where losses and gains are sent too. Each is set up through its own environment variables.");

export type TrackerName = NonNullable<z.output<typeof trackerSettings>>[number];
