import { LRUCache } from "lru-cache";
import type { Message } from "../../core/chat/messages.js";
import { shown } from "../../support/words.js";
import { RequestError } from "../errors.js";

const MOST_CHARACTERS = 64_000_000;

interface Stored {
  learner: string | undefined;
  /** The whole conversation, less its instructions, which aren't carried over. */
  messages: Message[];
  body: { output: { id: string }[] };
}

/** An item's id holds its response's, so that the item is found, and forgotten, with it. */
export function itemId(prefix: string, responseId: string, place: number): string {
  return `${responseId.replace("resp", prefix)}_${place}`;
}

function notStored(kind: string, id: string): string {
  return `No ${kind} ${shown(id)} is stored. Only the latest are, until the server stops, and each for its own learner.`;
}

/** The latest responses, which a later request of the same learner can continue or refer to. They are held only in memory. */
export class StoredResponses {
  private readonly responses: LRUCache<string, Stored>;

  constructor(most: number) {
    this.responses = new LRUCache({
      max: most,
      maxSize: MOST_CHARACTERS,
      sizeCalculation: (stored) => JSON.stringify(stored).length,
    });
  }

  add(id: string, stored: Stored): void {
    this.responses.set(id, stored);
  }

  get(id: string, learner: string | undefined, param: string | null): Stored {
    const stored = this.responses.get(id);
    if (stored && stored.learner === learner) return stored;
    const code = param ? "previous_response_not_found" : "not_found";
    throw new RequestError(param ? 400 : 404, code, notStored("response", id), param);
  }

  item(id: string, learner: string | undefined): object {
    const stored = this.responses.get(`resp_${id.split("_")[1]}`);
    const item = stored?.body.output.find((output) => output.id === id);
    if (item && stored?.learner === learner) return item;
    const advice = "Send the item itself, as clients do with store: false.";
    throw new RequestError(404, "not_found", `${notStored("item", id)} ${advice}`, "input");
  }

  delete(id: string, learner: string | undefined): object {
    this.get(id, learner, null);
    this.responses.delete(id);
    return { id, object: "response", deleted: true };
  }

  forget(ids: string[]): void {
    for (const id of ids) this.responses.delete(id);
  }

  forgetLearner(learner: string): void {
    for (const [id, stored] of [...this.responses]) if (stored.learner === learner) this.responses.delete(id);
  }
}
