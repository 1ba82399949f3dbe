// Asks a model too small to keep to a form for one thing at a time: the end of a sentence, or one of a few words.

import { escapeRegExp, maxBy, range } from "es-toolkit";
import { saidIn } from "../../core/chat/messages.js";
import type { ChatTokenizer } from "../../core/chat/tokenizer.js";
import { type GenerationParams, generate } from "../../core/generate/generate.js";
import { type IsRunaway, isLooping } from "../../core/generate/runaway.js";
import { at } from "../../support/lists.js";
import { seedFrom } from "../../support/random.js";
import { labelIn } from "../../tasks/scoring/matching.js";
import { type LocalReflector, localPrompt, type ReflectorSettings } from "./reflector.js";

/** No clause fits in fewer. */
export const LEAST_SHORT_TOKENS = 8;
const CLAUSE_TOKENS = 32;
/** A model behind an endpoint may think first, and repeats the sentence's start. */
const ENDPOINT = { tokens: 1024, saidChars: 600 };
/** Asked again at the usual temperature, a model would mostly say the same. */
const RETRY_TEMPERATURE = 0.8;

export interface ShortCalls {
  /** How each reply's first sentence goes on from `start`. Empty if it doesn't. */
  finish(sentences: { request: string; start: string }[], isRetry: boolean): Promise<string[]>;
  /** Undefined where the reply is none of the options. */
  choose(requests: string[], options: string[]): Promise<(string | undefined)[]>;
}

/** Up to the end of its sentence or, where it was cut off before that, of its last whole phrase or word. */
export function clauseIn(text: string, isCut: boolean): string {
  const line = text.replace(/^[\s:.…]+/, "");
  // A full stop after a lone letter or before a small one is an abbreviation's. A second rule is left out.
  const end = line.search(
    /\n|。|, (?:and|but) (?:["“]|choose|(?:the )?answer)|(?<!\b\p{L})[.!?]["”]?(?=\s*$|\s+\P{Ll})/u,
  );
  if (end >= 0) return (line.slice(0, end) + (line.slice(end).match(/^[.!?]["”]/)?.[0] ?? "")).trim();
  return (isCut ? line.replace(/[,;] [^,;]*$|\s+\S*$/, "") : line).trim();
}

/** The stop tokens, and the tokens that end a line, after which nothing is read. */
async function stopsOf(tokenizer: ChatTokenizer): Promise<number[]> {
  const ends = await Promise.all(["a\n", "a\n\n", "a.\n", "a.\n\n"].map((text) => tokenizer.encodeOnce(text)));
  return [...tokenizer.stopTokens, ...ends.flatMap((tokens) => tokens.slice(-1))];
}

/** The reply is begun for the model, and a choice is read from its probabilities. `nextCall` gives each call its seed. */
export function localShortCalls(settings: ReflectorSettings, nextCall: () => LocalReflector): ShortCalls {
  const maxNewTokens = Math.min(CLAUSE_TOKENS, settings.maxTokens);
  async function sample(
    reflector: LocalReflector,
    asked: { request: string; start?: string }[],
    params: GenerationParams,
  ) {
    const prompts = asked.map(async ({ request, start }, place) => ({
      tokens: await localPrompt(request, maxNewTokens, reflector, start),
      seed: seedFrom(reflector.seed, place),
    }));
    return generate(reflector, await Promise.all(prompts), params);
  }
  return {
    async finish(sentences, isRetry) {
      const reflector = nextCall();
      const { tokenizer } = reflector;
      const stopTokens = await stopsOf(tokenizer);
      const temperature = Math.max(settings.temperature, isRetry ? RETRY_TEMPERATURE : 0);
      const sampled = await sample(reflector, sentences, { maxNewTokens, temperature, stopTokens });
      return Promise.all(
        sampled.map(async ({ samples }) => {
          const tokens = at(samples, 0);
          const text = await tokenizer.decode(tokens.filter((id) => !tokenizer.stopTokens.includes(id)));
          return clauseIn(text, !tokens.some((id) => stopTokens.includes(id)));
        }),
      );
    },
    async choose(requests, options) {
      const reflector = nextCall();
      const given = await Promise.all(options.map((option) => reflector.tokenizer.encodeAnswer(option)));
      const asked = requests.map((request) => ({ request }));
      const sampled = await sample(reflector, asked, { maxNewTokens: 1, stopTokens: [], given });
      return sampled.map((output) => options[maxBy(range(options.length), (option) => at(output.given, option)) ?? 0]);
    },
  };
}

/** Chat completions have no portable way to begin a reply, so the model is asked to, and its words are searched. */
export function remoteShortCalls(
  settings: ReflectorSettings,
  ask: (prompts: string[], settings: ReflectorSettings, isRunaway: IsRunaway) => Promise<string[]>,
): ShortCalls {
  const short = { ...settings, maxTokens: Math.min(settings.maxTokens, ENDPOINT.tokens) };
  const isRunaway: IsRunaway = (reply) => isLooping(reply) || saidIn(reply).length > ENDPOINT.saidChars;
  return {
    async finish(sentences) {
      const prompts = sentences.map(({ request, start }) => `${request}\n\nFinish this sentence:\n${start} ...`);
      return (await ask(prompts, short, isRunaway)).map((reply, place) => {
        const lastWords = at(sentences, place).start.split(" ").slice(-3).join(" ");
        const rest = saidIn(reply).replace(new RegExp(`^.*?${escapeRegExp(lastWords)}`, "is"), "");
        return clauseIn(rest, isRunaway(reply));
      });
    },
    choose: async (requests, options) =>
      (await ask(requests, short, isRunaway)).map((reply) => labelIn(saidIn(reply), options) ?? undefined),
  };
}
