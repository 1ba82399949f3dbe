// Tells a reply that only repeats itself.

import { range } from "es-toolkit";

const LOOP = { leastChars: 1000, leastTurns: 3, longestTurn: 1000 };

export type IsRunaway = (reply: string) => boolean;

/** Whether it ends in one stretch of text, over and over. */
export function isLooping(text: string): boolean {
  return range(1, LOOP.longestTurn + 1).some((turn) => {
    const span = Math.max(LOOP.leastChars, LOOP.leastTurns * turn);
    return span <= text.length && text.endsWith(text.slice(-span, -turn));
  });
}

/** For a text that grows by small pieces: looks at it often enough to end it soon, and no more. */
export function nowAndThen(isLost: IsRunaway): IsRunaway {
  let next = 0;
  return (reply) => {
    if (reply.length < next) return false;
    next = reply.length + Math.max(64, reply.length / 64);
    return isLost(reply);
  };
}
