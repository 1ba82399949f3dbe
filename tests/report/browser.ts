import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { chromium } from "playwright-core";
import { onTestFinished } from "vitest";

export const browserPath = process.env.PATH.split(delimiter)
  .flatMap((folder) => ["chromium", "chromium-browser", "google-chrome"].map((name) => join(folder, name)))
  .find((path) => existsSync(path));

/** CI requires one, so that its tests fail there and aren't skipped. */
export const hasBrowser = Boolean(browserPath || process.env.GAINCHAIN_NEED_BROWSER);

/** Closed when the test ends. */
export async function openBrowser() {
  const browser = await chromium.launch({ executablePath: browserPath, args: ["--disable-quic"] });
  onTestFinished(() => browser.close());
  return browser;
}
