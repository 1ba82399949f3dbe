// The process of one part, started by supervise.ts as the leader of a process group.
import { PARTS } from "../parts/index.js";
import { Recorder } from "./part.js";

const [name, place = ""] = process.argv.slice(2);
const part = PARTS.find((listed) => listed.name === name);
const send = process.send?.bind(process);
if (!part || !send) throw new Error("Start parts with ./run.");

// A runner that is killed can't end us, and we would go on holding the GPU.
process.on("disconnect", () => process.kill(-process.pid, "SIGKILL"));

let sent: Promise<unknown> = Promise.resolve();
const record = new Recorder((entry) => {
  sent = new Promise((resolve) => send(entry, resolve));
});
await record.section("", (section) => part.run(JSON.parse(place), section));
await sent;
process.exit(0);
