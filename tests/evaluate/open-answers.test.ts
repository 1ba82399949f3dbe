// The number scorer on replies as models write them, and open answers with their format aside.
import { expect, test } from "vitest";
import { numberLabelOf } from "../../src/tasks/scoring/number-results.js";
import { predictionsOf } from "../../src/tasks/scoring/predictions.js";
import { judge, judgeOf } from "../../src/tasks/scoring/scorer.js";
import { text } from "../helpers/files.js";
import { finishRun, questions, scripted, stageRecipe } from "../helpers/learning.js";
import { drawCharts } from "../helpers/shortcuts.js";

drawCharts();

const rewardOf = (reply, right) => judge({ scorer: "number", labels: null }, reply, numberLabelOf(right)).reward;

test.each([
  ["Revenue increased by 5% compared to fiscal year 2018.", "5%", "2018.5"],
  ["Revenue increased by 5% compared to fiscal year 2018.", "5", "2018.5"],
  ["It grew 5% in 2019, according to the 10-K.", "5%", "10"],
  ["Per Form 10-Q, 12 stores opened in Q3 2020.", "12", "10"],
  ["It was $4.2 billion in 2019, up from $3.9 billion in 2018.", "$4.2 billion", "$3.9 billion"],
  ["Sales rose from $3.9 billion to $4.2 billion.", "4.2", "3.9"],
  ["Revenue rose 5% to $10.2 million.", "5%", "10.2%"],
  ["Revenue rose 5% to $10.2 million.", "5", "7"],
  ["Revenue rose 5% to $10.2 million.", "$10.2 million", "$5"],
  ["The company had 1,200 employees as of December 31, 2019.", "1200", "31"],
  ["It had 1,200 employees on 31 December 2019.", "1200", "31"],
  ["It had 1,200 employees (2019-12-31).", "1200", "31"],
  ["Cash was $80 million on 12/31/2019.", "80", "12"],
  ["Net income was $5 million, or $1.20 per share.", "$5 million", "$1.20"],
  ["The margin was 12%, compared with 9% in FY2018.", "12%", "9%"],
  ["The margin was 12% (2018: 9%).", "12%", "9%"],
  ["There were 500 stores, up 5%.", "500", "5"],
  ["There were 500 stores, up 5%.", "5%", "500%"],
  ["Revenue was $10 million, an increase of 5%.", "10000000", "5"],
  ["Sales grew 7%, driven by 14 new stores.", "7", "14"],
  ["It spent $3 million over the 12 months (see Item 7 and Note 4).", "3000000", "12"],
  ["The rate is 4.5% on the 10-year notes due 2029.", "4.5", "10"],
  ["Costs fell by 8% in the 3rd quarter because of COVID-19.", "-8%", "19"],
  ["A 5% decline from 2019 to 2020.", "-5%", "2020.5"],
  ["Sales grew by five percent in fiscal 2020-21.", "5%", "21"],
  ["It widened by 50 basis points.", "0.5%", "5%"],
  ["Net sales were $260.2 billion, a 2% decrease from 2018.", "260.2 billion", "2"],
  ["The rate was 15.9% for 2019 and 18.3% for 2018.", "15.9%", "18.3%"],
  ["The margin is 38%, which is 2% higher than last year.", "38%", "2%"],
  ["It operates 511 retail stores in 25 countries.", "511", "25"],
  ["Revenue increased by 5% over the prior year's 3%.", "5%", "3%"],
  ["The net loss was $(3.2) million in 2020.", "-3.2 million", "3.2 million"],
  ["0.05", "5%", "50%"],
  ["About 4.2B in FY19", "4200000000", "19"],
  ["5%\n\nSales went from 100 to 105.", "5", "105"],
  ["The change is **5%**. Sales were 100 and are now 105.", "5", "105"],
  ["It was founded in 1998 with 5 employees.", "1998", "1999"],
  ["It had 2,000 employees in 2019.", "2000", "2200"],
  ["Each of 4 boxes has 500, so 4 × 500 = 2000", "2000", "500"],
  ["Each costs $5, so the total is 20.", "$20", "$5"],
  ["The values are 1, 2 and 3, so the sum is 6.", "6", "3"],
  ["1. Add 3 and 4.\n2. That gives 7.\n3. Done.", "7", "3"],
])("%j is right where the answer is %s, and wrong where it is %s", (reply, right, wrong) => {
  expect([rewardOf(reply, right), rewardOf(reply, wrong)]).toEqual([1, 0]);
});

test.each([
  "1 2 3 4 5",
  "1%, 2%, 3%, 4% and 5%",
  "1\n2\n3\n4\n5",
  "- 1\n- 2\n- 3\n- 4\n- 5",
  "It could be 4% or 5%.",
  "The answer is 1, 2, 3, 4 or 5",
  String.raw`\boxed{1, 2, 3, 4, 5}`,
])("the list %j earns nothing", (reply) => {
  expect(["1", "2", "3", "4", "5", "4%", "5%"].filter((right) => rewardOf(reply, right))).toEqual([]);
});

test("a plan that was stored with the last number keeps it", async () => {
  const former = await judgeOf({ scorer: "number", labels: null }, {});
  const answers = ["up 5% on 2018", "1,2,3", "in 2020-21"].map((reply) => former(reply, { label: "5" }));
  expect((await Promise.all(answers)).map(({ answer }) => answer)).toEqual(["2018", "3", "21"]);
});

test.each([
  ["exact", "I believe that the Heron sails from Oslo, in Norway.", "Oslo", 1],
  ["exact", "Oslo", "The Heron sails from Oslo.", 1],
  ["exact", "It is Oslo.", "PORT=Oslo", 1],
  ["exact", "It sails from Bergen.", "Oslo", 0],
  ["exact", "The Heron sails from Bergen.", "The Heron sails from Oslo.", 0],
  ["exact", "It is not Oslo.", "Oslo", 0],
  ["exact", "Oslo or Bergen", "Oslo", 0],
  ["exact", "Riga, Oslo, Bergen, Kiel", "Oslo", 0],
  ["exact", "Oslon", "Oslo", 0],
  ["exact", "3 + 4 is 7.", "7", 1],
  ["exact", "3 + 7 is 10.", "7", 0],
  ["f1", "As far as anybody knows, the ship sails from Port Said every week.", "Port Said", 1],
  ["f1", "As far as anybody knows, the ship sails from Kiel.", "Port Said", 0],
  ["number", "It carries 40 tonnes. Its crew numbers 12.", "40", 1],
  ["number", "It carries 40 tonnes, so the answer is 12.", "40", 0],
  ["number", "Try 10. Try 20. Try 40. Try 50. Try 60.", "40", 0],
])("with the format aside, the %s scorer gives %j, where %j is right, %i", async (scorer, reply, label, reward) => {
  const scoring = { scorer, labels: null, findsResult: true, formatAside: true };
  const messages = [{ role: "user", content: "From where does the Heron sail?" }];
  const truths = [label, "PORT=Kiel"].map((answer) => ({ id: answer, label: answer, messages }));
  const judging = await judgeOf(scoring, {});
  const [prediction] = await predictionsOf(truths, [{ outputs: [reply] }], scoring, "one", "stateless", judging);
  expect([prediction.reward, prediction.formatFree]).toEqual([0, reward]);
});

test("a chain that only learns the format has no gain, one that learns the answers has, and the former rule says gain", async () => {
  const port = (row) => ["Oslo", "Kiel"][row % 2];
  const chain = stageRecipe({
    stages: [{ name: "one", train: questions("q", 2, port), eval: questions("held", 20, port) }],
    phases: [{ stage: "one", method: "icl" }],
  });
  const verdictWith = async (stateless, out, set = []) => {
    const wrap = await scripted(chain, (prompt) => {
      const right = port(Number(prompt.match(/held (\d+)/)?.[1] ?? 0));
      return prompt.includes("Case q") ? right : stateless(right);
    });
    return (await finishRun({ ...chain, out: chain.out + out }, { wrap }, { set })).result.gain.verdict;
  };
  const wordy = (right) => `It is in ${right}, I think.`;
  expect(await verdictWith(wordy, "")).toMatchObject({
    finding: "format",
    notes: expect.arrayContaining([expect.stringContaining("+1.00 from the answer's format")]),
  });
  expect(text(chain.out, "report.html")).toContain("beyond learning the form of an answer");
  expect((await verdictWith(() => "I don't know.", "2")).finding).toBe("gain");
  expect((await verdictWith(wordy, "3", ["data.formatAside=false"])).finding).toBe("gain");
});
