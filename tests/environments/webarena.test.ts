// WebArena-Infinity. Its own apps are used too, where a variable names a checkout.
import { join } from "node:path";
import { afterAll, describe, expect, onTestFinished, test } from "vitest";
import { plan, resultOf } from "../../src/index.js";
import { packageFolder } from "../../src/support/places.js";
import { closeBrowser } from "../../src/tasks/environments/browser/launch.js";
import { webarenaSettings } from "../../src/tasks/environments/settings.js";
import webarena from "../../src/tasks/environments/webarena.js";
import { scratch, write } from "../helpers/files.js";
import { stageRecipe } from "../helpers/learning.js";
import { hasBrowser } from "./helpers.js";

const { GAINCHAIN_TEST_WEBARENA: webarenaCheckout } = process.env;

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

  test("plain elements that act as dropdowns, switches and links can be used, and show their state", async () => {
    const checkout = mockCheckout();
    write(
      join(checkout, "apps/lamp/index.html"),
      `<style>.dropdown-trigger, .toggle-switch, .row, .link, .radio-option { cursor: pointer }
.toggle-switch { display: block; width: 30px; height: 20px } .toggle-switch input { opacity: 0; width: 0; height: 0 }</style>
<h1>Settings</h1>
<div><div class="dropdown-trigger" onclick="this.firstChild.textContent = 'Dark'"><span>System</span><svg width="9" height="9"></svg></div></div>
<p>Sounds</p><div class="toggle-switch" onclick="this.classList.toggle('active')"></div>
<p>Badges</p><label class="toggle-switch"><input type="checkbox" checked><span></span></label>
<div class="row">Invoice <a class="link" onclick="this.textContent = 'Opened'">INV-1</a></div>
<div class="radio-option" onclick="this.classList.add('selected')">Weekly</div>
<button class="tab tab-active">General</button>`,
    );
    const environment = environmentOf({ checkout, app: "lamp" });
    const episode = await environment.open((await environment.cases("heldOut"))[0]);
    onTestFinished(episode.close);
    const pageIn = ({ messages }) => messages.at(-1).content.split("\n\n")[0];
    const pages = [pageIn(await episode.start())];
    for (const name of ["System", "[2]", "[3]", "INV-1", "Weekly"])
      pages.push(pageIn(await episode.step(`click ${name}`)));
    expect([pages[0], pages.at(-1)]).toEqual([
      "# Settings\nitem System\nSounds\nswitch [2]\nBadges\ncheckbox [3] (checked)\nitem Invoice\nbutton INV-1\nitem Weekly\nbutton General (pressed)",
      "# Settings\nitem Dark\nSounds\nswitch [2] (checked)\nBadges\ncheckbox [3]\nitem Invoice\nbutton Opened | Weekly (pressed) | General (pressed)",
    ]);
  });

  test.runIf(webarenaCheckout)("its own tasks that need a dropdown or switches can be passed", async () => {
    const environment = environmentOf({ checkout: webarenaCheckout, app: "linear-account-settings" });
    const clicks = (...names) => names.map((name) => () => `click ${name}`);
    const darkMode = clicks("Preferences", "System", "Dark");
    expect(await played(environment, "task_e1", darkMode)).toMatchObject({ reward: 1 });
    const inverted = clicks("Notifications", "Email", ...[9, 10, 11, 12, 13, 14].map((number) => `[${number}]`));
    expect(await played(environment, "task_h28", inverted)).toMatchObject({ reward: 1 });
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
