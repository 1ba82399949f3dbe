// npm run kill-test -- [--kills 200] [--seed 1] [--lanes 2]
import { parseArgs } from "node:util";
import { killTest } from "./kills.js";

const setting = (value) => ({ type: "string", default: value });
const { values } = parseArgs({ options: { kills: setting("200"), seed: setting("1"), lanes: setting("2") } });
const settings = Object.fromEntries(Object.entries(values).map(([name, value]) => [name, Number(value)]));
const tally = await killTest({ ...settings, log: console.error });
console.log(JSON.stringify(tally, null, 2));
process.exitCode = tally.differences.length + tally.orphans > 0 ? 1 : 0;
