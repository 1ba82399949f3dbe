// TensorBoard's event files: protocol buffers, each between its length and checksums.
import { appendFile } from "node:fs/promises";
import crc32c from "crc-32/crc32c.js";
import protobuf from "protobufjs/light.js";
import type { Step } from "../learn/method.js";
import type { Gain } from "../report/gain.js";
import { writeDurably } from "../support/durable.js";

/** The fields of TensorFlow's Event and Summary that a scalar needs. */
const Event = protobuf.Root.fromJSON({
  nested: {
    Value: { fields: { tag: { type: "string", id: 1 }, simpleValue: { type: "float", id: 2 } }, edition: "proto2" },
    Summary: { fields: { value: { rule: "repeated", type: "Value", id: 1 } } },
    Event: {
      fields: {
        wallTime: { type: "double", id: 1 },
        step: { type: "int64", id: 2 },
        fileVersion: { type: "string", id: 3 },
        summary: { type: "Summary", id: 5 },
      },
    },
  },
}).lookupType("Event");

function checksum(bytes: Uint8Array): Buffer {
  const crc = crc32c.buf(bytes);
  const masked = Buffer.alloc(4);
  masked.writeUInt32LE((((crc >>> 15) | (crc << 17)) + 0xa282ead8) >>> 0);
  return masked;
}

function record(event: object): Buffer {
  const data = Event.encode({ wallTime: Date.now() / 1000, ...event }).finish();
  const length = Buffer.alloc(8);
  length.writeUInt32LE(data.length);
  return Buffer.concat([length, checksum(length), data, checksum(data)]);
}

function scalars(step: number, values: [tag: string, value: number][]): Buffer {
  return record({ step, summary: { value: values.map(([tag, simpleValue]) => ({ tag, simpleValue })) } });
}

function ofStep({ step, loss, learningRate, gradNorm, reward, tokens, seconds }: Step): Buffer {
  const values = { loss, learningRate, gradNorm, reward, tokensPerSecond: tokens / seconds };
  return scalars(
    step,
    Object.entries(values).flatMap(([name, value]): [string, number][] =>
      value == null ? [] : [[`train/${name}`, value]],
    ),
  );
}

function writeEvents(path: string, events: Buffer[]): Promise<void> {
  return writeDurably(path, Buffer.concat([record({ fileVersion: "brain.Event:2" }), ...events]));
}

/** Replaces the file, so that steps taken again after a crash are in it once. */
export function writeStepEvents(path: string, steps: Step[]): Promise<void> {
  return writeEvents(path, steps.map(ofStep));
}

export function appendStepEvent(path: string, step: Step): Promise<void> {
  return appendFile(path, ofStep(step));
}

/** A phase's place in the chain, from 1, is its step. */
export function writeGainEvents(path: string, { phases }: Gain): Promise<void> {
  const events = phases.map(({ cells }, position) =>
    scalars(
      position + 1,
      cells.flatMap((cell) =>
        Object.entries({ gain: cell, balanced: cell.balanced, formatFreeBalanced: cell.formatFree.balanced }).flatMap(
          ([name, measure]): [string, number][] =>
            measure ? [[`${name}/${cell.control}/${cell.evalSet}`, measure.gain]] : [],
        ),
      ),
    ),
  );
  return writeEvents(path, events);
}
