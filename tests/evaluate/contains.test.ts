import { describe, expect, test } from "vitest";
import type { ChatLine } from "../../src/core/rows.js";
import { answerSettingsOf } from "../../src/evaluate/answer.js";
import { evaluateSettings } from "../../src/evaluate/settings.js";
import { containsAnswer, containsScoring, containsWarnings } from "../../src/tasks/scoring/contains.js";

function row(label: string, question = "What is it?", aliases: string[] = []): ChatLine {
  const messages: ChatLine["messages"] = [
    { role: "user", content: question },
    { role: "assistant", content: label },
  ];
  return { id: "1", label, aliases, messages };
}

describe("the contains scorer", () => {
  test.each([
    ["2%", "Sales fell 2 percent."],
    ["2 per cent", "Sales fell by 2%, they said"],
    ["$4,444 million", "It rose by $4444 million."],
    ["12000", "12\u202f000 staff"],
    ["the Nexus 9000", "A **nexus-9000** switch"],
    ["shift to mobile", "a shift to the mobile"],
    ["Apple", "It is Apple's."],
    ["U.S.", "in the US"],
    ["R&D", "R and D"],
    ["1.2.3", "Fixed in v1.2.3."],
    ["0.77", "raised to $.77"],
    ["7%", "from 5%-7%"],
    ["-$5", "a result of −$5"],
    ["vitamin A", "Vitamin A is the one."],
    ["東京", "首都は東京です。"],
    ["12%", "增长了１２％。"],
    ["กรุงเทพ", "เมืองหลวงคือกรุงเทพมหานคร"],
    ["서울", "수도는 서울입니다"],
  ])("finds %s in %s", (answer, reply) => expect(containsAnswer(reply, row(answer))).toBe(true));

  test.each([
    ["2%", "12%"],
    ["2%", "2.2%"],
    ["2%", "2,2%"],
    ["2%", "2 plants"],
    ["5%", "a change of -5%"],
    ["$5", "$5.4"],
    ["$5", "$5,000"],
    ["$5", "$5 billion"],
    ["$5", "on May 5"],
    ["3", "QG3"],
    ["3.1", "3.10"],
    ["1.2", "1.2.3"],
    ["oil", "the soil"],
    ["C", "C++"],
    ["vitamin A", "vitamin C"],
    ["三年", "十三年"],
    ["2%", "增长了12%"],
    ["?", "Who knows?"],
  ])("doesn't find %s in %s", (answer, reply) => expect(containsAnswer(reply, row(answer))).toBe(false));

  test("takes an alias", () => {
    expect(containsAnswer("It paid 77 cents.", row("$0.77", "How much?", ["77 cents"]))).toBe(true);
  });

  test("reads only the first words, however they are joined", () => {
    expect(containsAnswer(`${"word ".repeat(63)}7%`, row("7%"))).toBe(true);
    expect(containsAnswer(`${"word,".repeat(64)}7%`, row("7%"))).toBe(false);
    expect(containsAnswer(`${"word ".repeat(64)}7%`, row("7%"), 65)).toBe(true);
    expect(containsAnswer(`${"字".repeat(128)}東京`, row("東京"))).toBe(false);
  });

  test("gives nothing for an echo of the question, and warns of the question", () => {
    const either = row("Venus", "Which is larger, Mars or Venus?");
    expect(containsAnswer("You ask which is larger, Mars or Venus.", either)).toBe(false);
    expect(containsAnswer("Mars or Venus? It is Venus.", either)).toBe(true);
    expect(containsWarnings("sky", [either, row("Mars"), row("?")])).toEqual([
      expect.stringMatching(/^sky has 1 question whose answer stands in the question.*Mars or Venus/),
      expect.stringMatching(/^sky has 1 question whose answer has no words/),
    ]);
  });

  test.each([
    [{}, 96],
    [{ replyWords: 100 }, 150],
    [{ maxNewTokens: 24 }, 24],
  ])("with %o asks once, greedily, for %i tokens", (given, maxNewTokens) => {
    const settings = evaluateSettings.parse(given);
    const asked = answerSettingsOf(settings, 0, containsScoring(settings));
    expect(asked).toMatchObject({ maxNewTokens, samples: 1, temperature: 0 });
  });
});
