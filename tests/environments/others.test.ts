// Other people's environments. OpenEnv's own package and WebArena-Infinity's own app are used where a variable names them.
import { once } from "node:events";
import { join } from "node:path";
import { execa } from "execa";
import { afterAll, describe, expect, onTestFinished, test } from "vitest";
import { WebSocketServer } from "ws";
import { plan, resultOf } from "../../src/index.js";
import { packageFolder } from "../../src/support/places.js";
import { closeBrowser } from "../../src/tasks/environments/browser/launch.js";
import openenv from "../../src/tasks/environments/openenv.js";
import { webarenaSettings } from "../../src/tasks/environments/settings.js";
import webarena from "../../src/tasks/environments/webarena.js";
import { scratch, write } from "../helpers/files.js";
import { finishRun, followRun, problemsOf, stageRecipe } from "../helpers/learning.js";
import { sendJson, serve } from "../helpers/mock-server.js";
import { environmentRecipe, episodesOf, hasBrowser } from "./helpers.js";

const { GAINCHAIN_TEST_OPENENV: openenvPython, GAINCHAIN_TEST_WEBARENA: webarenaCheckout } = process.env;

/** openenv_server.py's counter, which like that takes one session at a time. */
async function mockOpenEnv() {
  const action = {
    type: "object",
    properties: { by: { type: "integer", minimum: 1, maximum: 2 }, metadata: {} },
    required: ["by"],
    additionalProperties: false,
  };
  const { url, server } = await serve((_, response) => sendJson(response, 200, { action }), onTestFinished);
  let sessions = 0;
  new WebSocketServer({ server, path: "/ws" }).on("connection", (socket) => {
    const send = (type, data) => socket.send(JSON.stringify({ type, data }));
    if (sessions > 0) return void [send("error", { message: "Full.", code: "CAPACITY_REACHED" }), socket.close()];
    sessions++;
    let left = 0;
    socket.on("message", (text) => {
      const { type, data } = JSON.parse(text);
      if (type === "close") return void [sessions--, socket.close()];
      if (type === "step" && ![1, 2].includes(data.by))
        return send("error", {
          message: "Invalid message",
          code: "VALIDATION_ERROR",
          errors: [{ loc: ["by"], msg: "Too large" }],
        });
      left = type === "reset" ? 2 + (data.seed % 3) : left - data.by;
      send("observation", {
        observation: { left, metadata: {} },
        reward: type === "reset" ? null : +(left === 0),
        done: left <= 0,
      });
    });
  });
  return url;
}

async function realOpenEnv() {
  const child = execa(openenvPython, [join(packageFolder, "tests/environments/openenv_server.py")], { reject: false });
  onTestFinished(() => void child.kill("SIGKILL"));
  return `http://127.0.0.1:${Number(await once(child.stdout, "data"))}`;
}

test.for([
  ["a mock", mockOpenEnv],
  ["its own package", realOpenEnv],
])(
  "OpenEnv, served by %s, keeps each episode's state, and its schema holds a random model's actions",
  async ([, start], { skip }) => {
    skip(start === realOpenEnv && !openenvPython, "GAINCHAIN_TEST_OPENENV names no Python");
    const url = await start();
    const environment = openenv({ url, cases: 1, reset: {}, seed: 0 });
    const episode = await environment.open((await environment.cases("train"))[0]);
    expect((await episode.start()).messages[1].content).toBe('{"left":2}');
    expect((await episode.step('{"by": 7}')).messages[0].content).toMatch(/^That is no action: by: /);
    expect(await episode.step('{"by": 1}')).toMatchObject({ reward: 0, done: false });
    expect(await episode.step('{"by": 1}')).toMatchObject({ reward: 1, done: true });
    await episode.close();

    const recipeWith = (episodes) =>
      environmentRecipe("", [{ method: "grpo", samples: 2, rank: 2 }], {
        stage: { environment: { kind: "openenv", url, cases: 3 }, episodes: { replyTokens: 20, ...episodes } },
      });
    const chain = recipeWith({});
    await finishRun(chain);
    for (const { ending, turns, reward } of episodesOf(chain, "one-grpo"))
      expect([ending, reward]).toEqual(["done", Number(turns.at(-1).answer[0].content === '{"left":0}')]);
    expect((await followRun(recipeWith({ parallel: 3, retries: 0 }))).error.message).toMatch(/Lower episodes.parallel/);
  },
);

test("an OpenEnv server that isn't there is named in the plan", async () => {
  const { url, server } = await serve(() => {}, onTestFinished);
  await once(server.close(), "close");
  const chain = environmentRecipe("", [{ method: "icl" }], { stage: { environment: { kind: "openenv", url } } });
  expect(await problemsOf(chain)).toMatch(/doesn't answer .* Start its server/);
});

/** One app in WebArena-Infinity's layout: its page pushes its state, and its server would bind every interface. */
function mockCheckout() {
  const checkout = scratch();
  const app = (name, content) => write(join(checkout, "apps", "lamp", name), content);
  app(
    "index.html",
    `<h1>Room</h1><div style="cursor: pointer" onclick="setTimeout(() => fetch('/api/state', { method: 'PUT', body: 'on' }), 50)">Lamp</div>`,
  );
  app(
    "server.py",
    `import http.server
state = [b"off"]
class Handler(http.server.SimpleHTTPRequestHandler):
    def answer(self, body):
        self.send_response(200); self.end_headers(); self.wfile.write(body)
    def do_PUT(self):
        state[0] = self.rfile.read(int(self.headers["Content-Length"])); self.answer(b"")
    def do_GET(self):
        self.answer(state[0] + b" at " + server.server_address[0].encode()) if self.path == "/api/state" else super().do_GET()
server = http.server.ThreadingHTTPServer(("", 0), Handler)
print("Serving")
server.serve_forever()`,
  );
  app(
    "verify.py",
    `from urllib.request import urlopen
def verify(url):
    state = urlopen(url + "/api/state").read().decode()
    return state.startswith("on"), state`,
  );
  app("real-tasks.json", [{ id: "on", difficulty: "easy", instruction: "Turn the lamp on.", verify: "verify.py" }]);
  return checkout;
}

describe.runIf(hasBrowser)("WebArena-Infinity", () => {
  afterAll(closeBrowser);
  const python = join(packageFolder, ".venv", "bin", "python");
  const environmentOf = (given) =>
    webarena({ ...webarenaSettings.parse({ kind: "webarena-infinity", python, heldOut: 1, ...given }), seed: 0 });

  /** Each of `script` makes a command from the page that is shown. */
  async function played(environment, id, script) {
    const episode = await environment.open((await environment.cases("heldOut")).find((own) => own.id === id));
    try {
      let { messages } = await episode.start();
      for (const command of script) ({ messages } = await episode.step(command(messages.at(-1).content)));
      return await episode.step("done");
    } finally {
      await episode.close();
    }
  }

  test("an app's server is held to loopback, each episode starts afresh, and its verifier decides", async () => {
    const checkout = mockCheckout();
    const environment = environmentOf({ checkout, app: "lamp" });
    expect(await played(environment, "on", [() => "click Lamp"])).toMatchObject({ reward: 1 });
    expect(await played(environment, "on", [])).toMatchObject({
      failure: "wrong state",
      feedback: expect.stringContaining("off at 127.0.0.1"),
    });
    await expect(environmentOf({ checkout, app: "fan" }).cases("train")).rejects.toThrow("The apps are lamp");
  });

  test("its episodes are another's once the app has changed, and not once it has moved or gained results", async () => {
    const [checkout, moved] = [mockCheckout(), mockCheckout()];
    async function contentAt(folder) {
      const environment = { kind: "webarena-infinity", checkout: folder, app: "lamp", python, heldOut: 1 };
      const { file } = stageRecipe({
        probes: [{ name: "app", environment }],
        phases: [{ stage: "one", method: "icl" }],
      });
      return (await resultOf(plan(file))).data.files["app/eval.jsonl"].content;
    }
    const before = await contentAt(checkout);
    write(join(moved, "apps/lamp/results/last.json"), {});
    write(join(checkout, "apps/lamp/js/data.js"), "const lamps = 2;");
    expect([await contentAt(moved), await contentAt(checkout)]).toEqual([before, expect.not.stringMatching(before)]);
  });

  test.runIf(webarenaCheckout)(
    "its own mail app's verifiers pass a scripted solution and fail an idle agent",
    async () => {
      const environment = environmentOf({ checkout: webarenaCheckout, app: "gmail" });
      const after = (words, mark) => (page) =>
        `click ${page.slice(page.indexOf(words)).match(`\\[\\d+\\](?= ${mark})`)[0]}`;
      const scripts = {
        task_e1: [after("Q1 Product Roadmap", "☆")],
        task_e8: [after("Emily Rodriguez Partnership", "★")],
        task_e7: [() => "submit Search mail: Jennifer Wu", () => "click ▶"],
      };
      for (const [id, script] of Object.entries(scripts)) {
        expect(await played(environment, id, script)).toMatchObject({ reward: 1 });
        expect(await played(environment, id, [])).toMatchObject({ failure: "wrong state" });
      }
    },
  );
});
