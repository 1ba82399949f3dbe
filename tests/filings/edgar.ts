import { join } from "node:path";
import { onTestFinished, vi } from "vitest";
import { download } from "../../src/index.js";
import { scratch } from "../helpers/files.js";
import { mockEdgar } from "../helpers/mock-edgar.js";
import { clearNetworkVariables } from "../helpers/mock-server.js";

export const contact = "Zoë Example zoe@example.org";

export async function edgarOf(companies, interfere) {
  const mock = await mockEdgar(companies, interfere);
  onTestFinished(mock.close);
  clearNetworkVariables();
  vi.stubEnv("GAINCHAIN_EDGAR_URL", mock.url);
  vi.stubEnv("GAINCHAIN_EDGAR_CONTACT", undefined);
  const out = join(scratch(), "edgar");
  async function get(names, options = {}) {
    const warnings = [];
    for await (const event of download(names, { contact, out, ...options })) {
      if (event.type === "warning") warnings.push(event.message);
      if (event.type === "done") return { ...event.result, warnings };
    }
  }
  const fetched = () => mock.requests.filter(({ path }) => path.endsWith(".txt")).length;
  return { ...mock, out, get, fetched, index: join(out, "edgar-index.csv") };
}
