// The live page's server. It only reads the run folder, and only while a browser asks.

import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { basename } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Hono } from "hono";
import { basicAuth } from "hono/basic-auth";
import { HTTPException } from "hono/http-exception";
import { secureHeaders } from "hono/secure-headers";
import {
  headlineMarkup,
  LIVE_SCRIPT,
  type LiveUpdate,
  liveMarkup,
  livePage,
  POLL_MS,
} from "../../report/progress/pages.js";
import { headlineOf } from "../../report/progress/view.js";
import { asRequestError } from "../../serve/errors.js";
import { checkCaller } from "../../serve/guards.js";
import { listen } from "../../serve/routes.js";
import { apiKey } from "../../serve/settings.js";
import type { RunFolder } from "../../store/run/run-folder.js";
import { SweepFolder } from "../../store/run/sweep.js";
import { versionOf } from "../../support/files/file-cache.js";
import type { JobOptions } from "../../support/job.js";
import { StatusReader } from "../status.js";
import { progressReader } from "./progress-reader.js";

/** However many pages are open, reading takes no more than about this share of one core. */
const READING_SHARE = 0.05;
/** But one slow reading, such as the first, doesn't hold up the next for longer than this. */
const MAX_AGE_MS = 5000;

function hasBegun({ root, record }: RunFolder): boolean {
  return existsSync(record) || existsSync(new SweepFolder(root).record);
}

/** The body of the report, once it has results. No other file of the folder is ever sent. */
async function reportUpdate({ report }: RunFolder, known: string | undefined) {
  const { page, json, comparison } = report.files;
  const reportVersion = ((existsSync(json) || existsSync(comparison)) && (await versionOf(page))) || "";
  if (reportVersion === known) return { reportVersion };
  const text = reportVersion && (await report.ledger.owns(page)) ? await readFile(page, "utf8") : "";
  return { reportVersion, report: text.match(/<body>(.*)<\/body>/s)?.[1] ?? "" };
}

class Updates {
  private readonly read: ReturnType<typeof progressReader>;
  private latest: Promise<Pick<LiveUpdate, "title" | "now">> | undefined;
  private staleAt = 0;
  private askedAt = -Infinity;

  constructor(
    private readonly statuses: StatusReader,
    private readonly untilBegun: string,
  ) {
    this.read = progressReader(statuses);
  }

  async next(knownReport: string | undefined): Promise<LiveUpdate> {
    this.askedAt = performance.now();
    if (!this.latest || this.askedAt >= this.staleAt) this.latest = this.render();
    return { ...(await this.latest), ...(await reportUpdate(this.statuses.folder, knownReport)) };
  }

  /** Gives an open page the time to fetch how the run ended. */
  async flush(): Promise<void> {
    if (performance.now() - this.askedAt > MAX_AGE_MS) return;
    await this.latest?.catch(() => {});
    this.latest = this.render();
    await this.latest.catch(() => {});
    await sleep(1.5 * POLL_MS);
  }

  private async render(): Promise<Pick<LiveUpdate, "title" | "now">> {
    const startedAt = performance.now();
    // Requests that come meanwhile share this reading.
    this.staleAt = Infinity;
    try {
      if (!hasBegun(this.statuses.folder)) return { title: this.untilBegun, now: headlineMarkup(this.untilBegun) };
      const progress = await this.read();
      return { title: `${headlineOf(progress)} · ${progress.status.name}`, now: liveMarkup(progress) };
    } finally {
      this.staleAt = startedAt + Math.min(MAX_AGE_MS, (performance.now() - startedAt) / READING_SHARE);
    }
  }
}

interface PageOptions extends JobOptions {
  /** 0 takes a free one. */
  port?: number | undefined;
  /** The headline while there is no run folder. */
  untilBegun?: string | undefined;
}

/** Serves the page on loopback while `work` runs. */
export async function servingLivePage<Result>(
  path: string,
  { port = 0, signal, untilBegun = "Starting" }: PageOptions,
  work: (url: string) => Promise<Result>,
): Promise<Result> {
  const updates = new Updates(new StatusReader(path, { signal }), untilBegun);
  const idiomorph = await readFile(createRequire(import.meta.url).resolve("idiomorph/dist/idiomorph.esm.js"), "utf8");
  const script = { "content-type": "text/javascript; charset=utf-8" };
  const key = apiKey();
  const routes = new Hono<{ Bindings: { signal: AbortSignal } }>().use(secureHeaders(), checkCaller(undefined));
  // A browser can't be made to send a bearer token, but asks its user for a password.
  if (key) routes.use(basicAuth({ username: "gainchain", password: key }));
  routes
    .get("/", (context) => context.html(livePage(basename(path))))
    .get("/live.js", (context) => context.body(LIVE_SCRIPT, 200, script))
    .get("/idiomorph.js", (context) => context.body(idiomorph, 200, script))
    .get("/update", async (context) =>
      context.json(await updates.next(context.req.query("report")), 200, { "cache-control": "no-store" }),
    )
    .onError((error, context) => {
      if (error instanceof HTTPException) return error.getResponse();
      const { message, status } = asRequestError(error);
      return context.text(message, status);
    });
  const server = await listen("127.0.0.1", port, routes);
  try {
    return await work(`${new URL(server.url).origin}/`);
  } finally {
    if (!signal?.aborted) await updates.flush();
    server.close();
  }
}
