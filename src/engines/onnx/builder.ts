// Builds an ONNX graph node by node, and encodes it.
import protobuf from "protobufjs/light.js";

const IR_VERSION = 8;
const OPSET = 18;
export const TYPES = { float32: 1, int64: 7 } as const;
const ATTRIBUTES = { int: 2, ints: 7 };
const EXTERNAL = 1;

/** Each field is "number type", with * for a repeated one. These are the fields of onnx.proto that a graph needs. */
const MESSAGES = {
  Entry: { key: "1 string", value: "2 string" },
  Tensor: {
    dims: "1 int64*",
    dataType: "2 int32",
    name: "8 string",
    rawData: "9 bytes",
    externalData: "13 Entry*",
    dataLocation: "14 int32",
  },
  Attribute: { name: "1 string", i: "3 int64", ints: "8 int64*", type: "20 int32" },
  Node: { input: "1 string*", output: "2 string*", opType: "4 string", attribute: "5 Attribute*" },
  Dimension: { dimValue: "1 int64", dimParam: "2 string" },
  Shape: { dim: "1 Dimension*" },
  TensorType: { elemType: "1 int32", shape: "2 Shape" },
  Type: { tensorType: "1 TensorType" },
  Port: { name: "1 string", type: "2 Type" },
  Graph: { node: "1 Node*", name: "2 string", initializer: "5 Tensor*", input: "11 Port*", output: "12 Port*" },
  Opset: { domain: "1 string", version: "2 int64" },
  Model: { irVersion: "1 int64", producerName: "2 string", graph: "7 Graph", opsetImport: "8 Opset*" },
};

function modelType(): protobuf.Type {
  const root = new protobuf.Root();
  for (const [name, message] of Object.entries(MESSAGES)) {
    const fields = Object.entries(message).map(([key, field]) => {
      const [id, type, repeated] = field.split(/ |(?=\*)/);
      return [key, { id: Number(id), type, ...(repeated && { rule: "repeated" }) }];
    });
    root.add(protobuf.Type.fromJSON(name, { fields: Object.fromEntries(fields), edition: "proto2" }));
  }
  return root.lookupType("Model");
}

/** A name stands for a length that varies. */
export type Shape = (number | string)[];

function port(name: string, type: keyof typeof TYPES, shape: Shape): object {
  const dim = shape.map((length) => (typeof length === "number" ? { dimValue: length } : { dimParam: length }));
  return { name, type: { tensorType: { elemType: TYPES[type], shape: { dim } } } };
}

/** Values are known by their names. */
export class Builder {
  private readonly graph = {
    name: "gainchain",
    node: [] as object[],
    initializer: [] as object[],
    input: [] as object[],
    output: [] as object[],
  };

  input(name: string, type: keyof typeof TYPES, shape: Shape): string {
    this.graph.input.push(port(name, type, shape));
    return name;
  }

  output(name: string, value: string, shape: Shape): void {
    this.graph.node.push({ opType: "Identity", input: [value], output: [name] });
    this.graph.output.push(port(name, "float32", shape));
  }

  op(opType: string, input: string[], attributes: Record<string, number | number[]> = {}): string {
    const name = `${opType}_${this.graph.node.length}`;
    const attribute = Object.entries(attributes).map(([key, value]) =>
      Array.isArray(value)
        ? { name: key, ints: value, type: ATTRIBUTES.ints }
        : { name: key, i: value, type: ATTRIBUTES.int },
    );
    this.graph.node.push({ opType, input, output: [name], attribute });
    return name;
  }

  private constant(type: keyof typeof TYPES, values: Float32Array | BigInt64Array, dims: number[]): string {
    const name = `constant_${this.graph.initializer.length}`;
    this.graph.initializer.push({ name, dims, dataType: TYPES[type], rawData: new Uint8Array(values.buffer) });
    return name;
  }

  /** A number alone is a scalar. */
  floats(values: number | number[]): string {
    return this.constant("float32", Float32Array.from([values].flat()), Array.isArray(values) ? [values.length] : []);
  }

  ints(values: number | number[]): string {
    return this.constant(
      "int64",
      BigInt64Array.from([values].flat(), BigInt),
      Array.isArray(values) ? [values.length] : [],
    );
  }

  /** A float32 tensor that stands in a file beside the graph. */
  external(name: string, dims: number[], place: { location: string; offset: number; length: number }): void {
    const externalData = Object.entries(place).map(([key, value]) => ({ key, value: String(value) }));
    this.graph.initializer.push({ name, dims, dataType: TYPES.float32, externalData, dataLocation: EXTERNAL });
  }

  encode(): Uint8Array {
    const model = {
      irVersion: IR_VERSION,
      producerName: "gainchain",
      graph: this.graph,
      opsetImport: [{ domain: "", version: OPSET }],
    };
    return modelType().encode(model).finish();
  }
}
