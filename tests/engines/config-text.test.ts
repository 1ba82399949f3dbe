import { expect, test } from "vitest";
import { editedJsonText } from "../../src/engines/checkpoint/config-text.js";

test("a config's floats stay floats, and its strings and whole numbers stay as they are", () => {
  const text = String.raw`{"cap": 50.0, "theta": 1e6, "deep": {"limits": [-0.0, 3]}, "name": "v 2.0 \" 1.0", "old": 1.5}`;
  const written = editedJsonText(text, "config.json", ({ old: _, ...rest }) => ({ ...rest, added: 2 }));
  expect(written.replace(/\n */g, "")).toBe(
    String.raw`{"cap": 50.0,"theta": 1e6,"deep": {"limits": [-0.0,3]},"name": "v 2.0 \" 1.0","added": 2}`,
  );
});
