/** What release 7ab7e41 did where a recipe was silent on its data and its report. */
export const FORMER_TASK_DEFAULTS: Record<string, unknown> = {
  "data.entry": "filing-day",
  "data.pricesAdjusted": true,
  "data.idConflicts": "allow",
  "data.overlap": "report",
  "data.numberRule": "last",
  "data.formatAside": false,
  "data.textBos": false,
  "report.clusterBy": "row",
};
