// The browser that web environments share, and pages that can reach only their own app.

import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { type Browser, chromium, type Page } from "playwright-core";

const NAMES = ["chromium", "chromium-browser", "google-chrome", "google-chrome-stable"];

/** No name or address but loopback's resolves, which also stops Chromium's own calls. */
const CUT_OFF = [
  "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
  "--no-proxy-server",
  "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
];

let launched: Promise<Browser> | undefined;

export function browserPath(): string {
  const { GAINCHAIN_BROWSER: chosen, PATH = "" } = process.env;
  if (chosen && !existsSync(chosen)) throw new Error(`GAINCHAIN_BROWSER is ${chosen}, but there is no such file.`);
  const onPath = NAMES.flatMap((name) => PATH.split(delimiter).map((folder) => join(folder, name)));
  const executable = chosen || [...onPath, chromium.executablePath()].find((path) => existsSync(path));
  if (executable) return executable;
  throw new Error(
    'it needs Chromium or Chrome. Install one, as with "apt install chromium", or name it in GAINCHAIN_BROWSER.',
  );
}

/** The browser is driven over a pipe, and so ends when this process does, however that ends. */
function browser(): Promise<Browser> {
  const forget = (): void => {
    launched = undefined;
  };
  // The controller decides what a signal means.
  const signals = { handleSIGINT: false, handleSIGTERM: false, handleSIGHUP: false };
  launched ??= chromium.launch({ executablePath: browserPath(), args: CUT_OFF, ...signals }).then(
    (instance) => instance.on("disconnected", forget),
    (error) => {
      forget();
      throw error;
    },
  );
  return launched;
}

/** Opens a page in a new browser context. Close that context to close the page. */
export async function pageOf(origin: string): Promise<Page> {
  // All else is sent to a proxy that has no address. Playwright's routes would miss a redirect.
  const proxy = { server: "http://nowhere.invalid", bypass: `<-loopback>,${new URL(origin).host}` };
  const context = await (await browser()).newContext({ proxy, serviceWorkers: "block", acceptDownloads: false });
  return context.newPage();
}

export async function closeBrowser(): Promise<void> {
  await (await launched)?.close();
}
