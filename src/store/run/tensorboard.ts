import crc32c from "crc-32/crc32c.js";
import protobuf from "protobufjs/light.js";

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

export function scalarEvent(step: number, values: [tag: string, value: number][]): Buffer {
  return record({ step, summary: { value: values.map(([tag, simpleValue]) => ({ tag, simpleValue })) } });
}

export function eventsFile(events: Buffer[]): Buffer {
  return Buffer.concat([record({ fileVersion: "brain.Event:2" }), ...events]);
}
