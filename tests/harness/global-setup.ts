import { mkdirSync, rmSync } from "node:fs";

export default function setup({ config }) {
  mkdirSync(config.env.GAINCHAIN_TEST_FOLDER, { recursive: true });
  return () => rmSync(config.env.GAINCHAIN_TEST_FOLDER, { recursive: true, force: true });
}
