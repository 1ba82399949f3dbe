// The process of one part, started by supervise.ts as the leader of a process group.
import { PARTS } from "../parts/index.js";
import { Recorder } from "./part.js";

const [name, place = ""] = process.argv.slice(2);
const part = PARTS.find((own) => own.name === name);
const send = process.send?.bind(process);
if (!part || !send) throw new Error("Start parts with ./run.");

// A runner that is killed can't end us, and we would go on holding the GPU.
process.on("disconnect", () => process.kill(-process.pid, "SIGKILL"));

let sent: Promise<unknown> = Promise.resolve();
const record = new Recorder((entry) => {
  sent = new Promise((resolve) => send(entry, resolve));
});
await record.section("", (own) => part.run(JSON.parse(place), own));
await sent;
process.exit(0);
