// What mailboxes and tasks are made of. The two sides share no name, topic, label or phrase.

import { shuffled } from "../../../support/random.js";
import type { Side } from "../module.js";

const WORDS = {
  person: `Ana Ben Carla David Elena Frank Grace Hugo Iris James Kate Leo Maria Noah Olga Paul Rosa Sam Tara Victor Wendy
    Adam Bella Chris Dana Eric Fiona George Hana Ivan Julia Karl Laura Mark Nina Oscar Peter Ruth Simon Tom Vera Will`,
  topic: `Budget Garden Travel Hiring Concert Kitchen Museum Safety Harbor Winter Summer Office Picnic Tennis Science Theater
    Market Bridge Camera Coffee Dinner Energy Forest Guitar Island Library Morning Network Orchard Parking Railway School
    Studio Ticket Village Weather Wedding Airport Bakery Castle Desert Engine Farm Gallery Hotel Journal Lake Mountain`,
  label: `work family urgent later bills ideas health home news sport music money friends tax legal books games photos shopping
    recipes clients projects research events gifts cars pets films courses repairs orders loans trips hobbies grants jobs rent
    art charity council drama fitness history insurance language math nature poetry`,
  thing: `pencil blanket lantern bicycle umbrella ladder mirror basket candle compass hammer kettle magnet pillow rocket saddle
    trumpet wallet anchor bucket carpet helmet jacket napkin violin whistle barrel curtain feather marble`,
};

const NOUNS = "plans review notes update invoice schedule report question photos meeting list offer".split(" ");
const REPLIES = ["Thanks for the", "I found the", "Please bring the", "We need a new", "Keep the", "I lost my"];

type Kind = keyof typeof WORDS;

export type Draw = (kind: Kind | "subject" | "reply") => string;

/** Gives no word twice until all of its kind have been given. Every third word is held out. */
export function wordsFor(side: Side, ...key: (string | number)[]): Draw {
  const drawn = new Map<string, number>();
  function next(kind: string, words: string[]): string {
    const turn = drawn.get(kind) ?? 0;
    drawn.set(kind, turn + 1);
    return shuffled(words, ...key, kind)[turn % words.length] ?? "";
  }
  const isOnSide = (_: string, place: number): boolean => (place % 3 === 2) === (side === "heldOut");
  const word = (kind: Kind): string => next(kind, WORDS[kind].split(/\s+/).filter(isOnSide));
  return (kind) => {
    if (kind === "subject") return `${word("topic")} ${next("noun", NOUNS)}`;
    return kind === "reply" ? `${next("opening", REPLIES)} ${word("thing")}` : word(kind);
  };
}
