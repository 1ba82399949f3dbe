import { SnapshotReader } from "../../report/progress/snapshot.js";
import type { Progress } from "../../report/progress/view.js";
import { sweepAt } from "../../store/run/sweep.js";
import { at } from "../../support/lists.js";
import type { StatusReader } from "../status.js";

/** The function returned reads where a run or a sweep stands, and of its files only those that have changed. */
export function progressReader(statuses: StatusReader): () => Promise<Progress> {
  const snapshots = new SnapshotReader();
  const folder = statuses.folder.root;
  return async () => {
    const status = await statuses.read();
    const sweep = await sweepAt(folder);
    const position = Math.max(
      0,
      status.runs.findIndex(({ state }) => state === status.state),
    );
    const shown = sweep ? at(status.runs, position) : status;
    const root = sweep ? sweep.folder.run(at(sweep.record.runs, position)).root : folder;
    return { folder, status, shown, ...(await snapshots.read(statuses.filesAt(root), shown)) };
  };
}
