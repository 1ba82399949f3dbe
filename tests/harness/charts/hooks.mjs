// Node's module hooks for main.mjs.
export function resolve(specifier, context, next) {
  const isVega = specifier === "vega" || specifier === "vega-lite";
  return next(isVega ? new URL("./vega.mjs", import.meta.url).href : specifier, context);
}
