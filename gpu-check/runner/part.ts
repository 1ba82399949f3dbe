// What a part is, and what it is given.
import type { Measurement } from "../../bench/setting.js";
import type { EngineInfo } from "../../src/engines/contract.js";
import type { Entry } from "./result.js";

export interface Workplace {
  /** `cpu` in a rehearsal, where a part takes small shapes. */
  device: "cuda" | "cpu";
  python: string;
  /** Empty, and gone when the part ends. */
  scratch: string;
  /** For random models, which outlast the part. */
  models: string;
  /** What the parts before it in this command measured, and where. */
  earlier: { measurements: Measurement[]; engine: EngineInfo | undefined };
}

export interface Part {
  name: string;
  about: string;
  run(place: Workplace, record: Recorder): Promise<void>;
}

/** Everything is passed on at once, so that a part that is ended keeps what it had found. */
export class Recorder {
  constructor(
    private readonly send: (entry: Entry) => void,
    private readonly prefix = "",
  ) {}

  /** The engine under test. A part that names none fails. */
  ranOn(engine: EngineInfo): void {
    this.send({ engine });
  }

  figure(name: string, value: unknown): void {
    this.send({ figure: [this.prefix + name, value] });
  }

  measurement(measurement: Measurement): void {
    this.send({ measurement });
  }

  atMost(name: string, value: number, atMost: number): void {
    const passed = Number.isFinite(value) && value <= atMost;
    this.send({ check: { name: this.prefix + name, value, atMost, passed } });
  }

  atLeast(name: string, value: number, atLeast: number): void {
    const passed = Number.isFinite(value) && value >= atLeast;
    this.send({ check: { name: this.prefix + name, value, atLeast, passed } });
  }

  /** What `work` records goes under `name`. If it throws, the part fails, but goes on. */
  async section(name: string, work: (record: Recorder) => Promise<void>): Promise<void> {
    const prefix = name ? `${this.prefix}${name}: ` : this.prefix;
    if (name) console.error(`  ${this.prefix}${name}`);
    try {
      await work(new Recorder(this.send, prefix));
    } catch (error) {
      this.send({ error: prefix + (error instanceof Error ? error.stack : String(error)) });
    }
  }
}
