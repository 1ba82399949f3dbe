// Spaced repetition: which of the earlier periods' rows a step reviews, at a cost that doesn't grow with their number.

import { descending } from "d3-array";
import { range } from "es-toolkit";
import { at } from "../../support/lists.js";

/** The deck is saved with every state, so it keeps only the rows that went worst. */
const MOST_CARDS = 256;

/** A row's last review. */
interface Card {
  /** Its position in the pool. */
  index: number;
  step: number;
  /** Summed over the whole reply. */
  loss: number;
}

export interface Deck {
  /** How many reviews have been made, and how many of them went to the sweep through all rows. */
  reviews: number;
  swept: number;
  cards: Card[];
}

export const NEW_DECK: Deck = { reviews: 0, swept: 0, cards: [] };

interface Reviews {
  /** Positions in the pool. */
  indexes: number[];
  /** Without the cards of these rows. */
  deck: Deck;
}

/**
 * Every other review goes to the next row of a sweep through them all, which finds what is being forgotten. The rest go
 * to the rows that are most overdue: a row is due sooner in proportion to its last loss.
 */
export function reviewsFor(
  deck: Deck,
  { poolSize, count, step }: Record<"poolSize" | "count" | "step", number>,
): Reviews {
  const urgency = (card: Card): number => (step - card.step) * card.loss;
  let cards = deck.cards.toSorted((a, b) => descending(urgency(a), urgency(b)));
  let { reviews, swept } = deck;
  const indexes = range(poolSize > 0 ? count : 0).map(() => {
    const overdue = reviews++ % 2 === 1 ? cards[0] : undefined;
    const index = overdue?.index ?? swept++ % poolSize;
    cards = cards.filter((card) => card.index !== index);
    return index;
  });
  return { indexes, deck: { reviews, swept, cards } };
}

/** The deck once the reviews' losses are known. They come first in `losses`. */
export function reviewed({ indexes, deck }: Reviews, losses: number[], step: number): Deck {
  const latest = new Map(indexes.map((index, row) => [index, { index, step, loss: at(losses, row) }]));
  const cards = [...deck.cards, ...latest.values()].sort((a, b) => descending(a.loss, b.loss));
  return { ...deck, cards: cards.slice(0, MOST_CARDS) };
}
