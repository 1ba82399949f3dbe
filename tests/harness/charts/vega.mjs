// Stands in for both Vega and Vega-Lite in jobs whose charts no test reads, since drawing takes longer than a tiny phase.
// A blank chart still gets the stamp of its numbers and spec, so runs that are compared byte for byte still compare those.
import { createRequire } from "node:module";
import { pathToFileURL } from "node:url";

// By path, since here the packages' names lead back to this file.
const real = (name) => import(pathToFileURL(createRequire(import.meta.url).resolve(name)).href);

export const compile = (spec) => ({ spec });
export const parse = (spec) => spec;
export const textMetrics = {};

export class View {
  constructor(spec, options) {
    this.spec = spec;
    this.options = options;
  }

  async toSVG() {
    if (!process.env.GAINCHAIN_TEST_CHARTS) return '<svg xmlns="http://www.w3.org/2000/svg"></svg>';
    const [vega, vegaLite] = await Promise.all(["vega", "vega-lite"].map(real));
    Object.assign(vega.textMetrics, textMetrics);
    return new vega.View(vega.parse(vegaLite.compile(this.spec).spec), this.options).toSVG();
  }
}
