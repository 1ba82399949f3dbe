// npm run kill-test -- [--kills 300] [--seed 1] [--lanes 2]
import { parseArgs } from "node:util";
import { CHAINS, killTest } from "./kills.js";

const setting = (value) => ({ type: "string", default: value });
const { values } = parseArgs({ options: { kills: setting("300"), seed: setting("1"), lanes: setting("2") } });
const { kills, ...settings } = Object.fromEntries(Object.entries(values).map(([name, value]) => [name, Number(value)]));
// The chain of every method is the longer, so it gets more kills, closer together.
const parts = {
  filings: { kills: Math.ceil(kills / 6) },
  choices: { kills: Math.ceil(kills / 6), reach: 0.4 },
  methods: { kills: Math.ceil((2 * kills) / 3), reach: 0.25 },
};
const closers = [];
const tallies = {};
for (const [name, own] of Object.entries(parts)) {
  const chain = await CHAINS[name]({ restarts: kills }, (close) => closers.push(close));
  tallies[name] = await killTest({ chain, ...settings, ...own, log: console.error });
}
for (const close of closers) close();
console.log(JSON.stringify(tallies, null, 2));
process.exitCode = Object.values(tallies).some(({ differences, orphans }) => differences.length + orphans > 0) ? 1 : 0;
