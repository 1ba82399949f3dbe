"""Frames of JSON with typed arrays packed behind it. The other end is src/engines/torch/wire.ts."""

import json
import struct
from array import array
from typing import IO, Any

LENGTHS = struct.Struct("<II")
TYPE_CODES = {"Int32Array": "i", "Float32Array": "f", "Float64Array": "d"}
TYPE_NAMES = {code: name for name, code in TYPE_CODES.items()}


def encode(message: dict[str, Any]) -> bytes:
    payload = bytearray()

    def pack(values: "array[Any]") -> dict[str, Any]:
        start = len(payload)
        payload.extend(values.tobytes())
        return {"$array": TYPE_NAMES[values.typecode], "start": start, "end": len(payload)}

    header = json.dumps(message, default=pack, allow_nan=False).encode()
    return LENGTHS.pack(len(header), len(payload)) + header + payload


def read(stream: IO[bytes]) -> dict[str, Any]:
    """Raises if the stream ends before a whole frame."""
    header_length, payload_length = LENGTHS.unpack(stream.read(LENGTHS.size))
    header = stream.read(header_length)
    payload = stream.read(payload_length)

    def unpack(value: dict[str, Any]) -> Any:
        if "$array" not in value:
            return value
        return array(TYPE_CODES[value["$array"]], payload[value["start"] : value["end"]])

    message: dict[str, Any] = json.loads(header, object_hook=unpack)
    return message
