// A trajectory in words.

import type { EpisodeRecord, Said } from "../../gain/episode-record.js";
import { callJson, type Message, thinkBlock } from "../chat/messages.js";
import type { Trajectory } from "./environment.js";

const ENDINGS: Record<Trajectory["ending"], string> = {
  done: "",
  turns: " It ran out of turns.",
  tokens: " It ran out of tokens.",
  time: " It ran out of time.",
  context: " It outgrew the context.",
};

function replyText({ content, reasoning_content: thought, tool_calls: calls = [] }: Message): string {
  return [(thought ? thinkBlock(thought) : "") + content, ...calls.map(callJson)].filter(Boolean).join("\n");
}

export function repliesOf({ turns }: Trajectory): string {
  return turns.map(({ reply }) => replyText(reply)).join("\n");
}

/** What a method that learns from words is told. */
export function outcomeOf({ failure, reward, ending, feedback }: Trajectory): string {
  const result = `The episode ${failure ? "failed" : "passed"}, with a reward of ${Number(reward.toFixed(3))}.`;
  return result + (failure ? ENDINGS[ending] : "") + (feedback ? ` ${feedback}` : "");
}

export function recordOf({ opening, turns, ...outcome }: Trajectory): EpisodeRecord {
  const said = (message: Message): Said => ({ role: message.role, content: replyText(message) });
  return {
    ...outcome,
    opening: opening.messages.map(said),
    turns: turns.map(({ reply, answer, tokens: _, ...turn }) => ({
      reply: replyText(reply),
      answer: answer.map(said),
      ...turn,
    })),
  };
}
