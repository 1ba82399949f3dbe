// The latest responses, which a later request can continue. They are held in memory, and only for their own learner.

import { LRUCache } from "lru-cache";
import type { Message } from "../../core/chat/messages.js";
import { shown } from "../../support/words.js";
import { RequestError } from "../errors.js";

const MOST_CHARACTERS = 64_000_000;

interface Stored {
  learner: string | undefined;
  /** The whole conversation, less its instructions, which aren't carried over. */
  messages: Message[];
  body: object;
}

export class StoredResponses {
  private readonly responses: LRUCache<string, Stored>;

  constructor(most: number) {
    this.responses = new LRUCache({
      max: most,
      maxSize: MOST_CHARACTERS,
      sizeCalculation: (own) => JSON.stringify(own).length,
    });
  }

  add(id: string, stored: Stored): void {
    this.responses.set(id, stored);
  }

  get(id: string, learner: string | undefined, param: string | null): Stored {
    const stored = this.responses.get(id);
    if (stored && stored.learner === learner) return stored;
    const message = `No response ${shown(id)} is stored. Only the latest are, until the server stops, and each for its own learner.`;
    throw new RequestError(param ? 400 : 404, param ? "previous_response_not_found" : "not_found", message, param);
  }

  forget(learner: string): void {
    for (const [id, stored] of [...this.responses]) if (stored.learner === learner) this.responses.delete(id);
  }
}
