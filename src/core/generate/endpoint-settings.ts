import { z } from "zod";

export const endpointSettings = z.strictObject({
  url: z
    .url({ protocol: /^https?$/, error: "must be an address such as http://localhost:8000/v1" })
    .refine(
      (url) => !/^[^/]*\/\/[^/]*@|\?/.test(url),
      "must have no password or query, since a run stores it. Put the key in the environment",
    )
    .describe("Such as http://localhost:8000/v1."),
  model: z.string().min(1).describe("Its name there."),
  keyVariable: z
    .string()
    .regex(/^[A-Z_][A-Z\d_]*$/, "must be the name of an environment variable, in capitals, and not the key itself")
    .optional()
    .describe(
      "The environment variable that holds the key. By default `OPENAI_API_KEY` at OpenAI, and elsewhere none.",
    ),
  retries: z
    .int()
    .min(0)
    .default(5)
    .describe("Of a call that fails in a way that may pass. Then the run stops, and can be resumed."),
});

export type Endpoint = z.output<typeof endpointSettings>;

export function isOpenAi(url: string): boolean {
  const { protocol, hostname } = new URL(url);
  return protocol === "https:" && `.${hostname}`.endsWith(".api.openai.com");
}

export function keyVariableOf({ url, keyVariable }: Pick<Endpoint, "url" | "keyVariable">): string | undefined {
  return keyVariable ?? (isOpenAi(url) ? "OPENAI_API_KEY" : undefined);
}
