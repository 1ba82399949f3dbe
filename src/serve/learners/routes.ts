// The routes that teach learners, list them, and take their lessons back.

import { pick, sumBy } from "es-toolkit";
import { type Context, Hono } from "hono";
import { z } from "zod";
import { FEEDBACK_KINDS } from "../../learn/method.js";
import { type FeedbackRecord, isStanding } from "../../store/learners/records.js";
import { shown } from "../../support/words.js";
import { parsed, RequestError } from "../errors.js";
import type { Queue } from "../guards.js";
import type { StoredResponses } from "../openai/stored-responses.js";
import { nameOf } from "../states/state.js";
import { feedbackRequest, kindsOf } from "./feedback.js";
import type { Learners, StoredLearner } from "./learners.js";

export const LEARNER_HEADER = "gainchain-learner";

const WHOLE_NUMBER = /^[1-9]\d*$/;
const moment = z.union([z.iso.date(), z.iso.datetime({ offset: true })]);

interface LearnerService {
  /** Throws if the server has none. */
  learning(): Learners;
  queue: Queue;
  bodyOf(context: Context): Promise<unknown>;
  responses: StoredResponses;
}

type Selection = (history: FeedbackRecord[]) => FeedbackRecord[];

function numbered(t: string): Selection {
  return (history) => {
    const feedback = WHOLE_NUMBER.test(t) ? history[Number(t) - 1] : undefined;
    if (!feedback) throw new RequestError(404, "feedback_not_found", `This learner has no feedback ${shown(t)}.`);
    if (!isStanding(feedback))
      throw new RequestError(404, "feedback_taken_back", `Feedback ${t} was taken back at ${feedback.takenBack}.`);
    return [feedback];
  };
}

function since(point = ""): Selection {
  if (WHOLE_NUMBER.test(point)) return (history) => history.slice(Number(point) - 1).filter(isStanding);
  // In a query, the plus of an offset reads as a space.
  const time = moment.safeParse(point.replace(/ (?=\d\d:\d\d$)/, "+")).data;
  if (!time) {
    const forms =
      "a feedback's number, a day in UTC such as 2027-01-31, or a time with its zone, such as 2027-01-31T09:00:00Z";
    throw new RequestError(400, "invalid_value", `since is ${shown(point)}, but must be ${forms}.`, "since");
  }
  return (history) => history.filter((sent) => isStanding(sent) && Date.parse(sent.time) >= Date.parse(time));
}

async function learnerCard({ name, folder, record, damage }: StoredLearner): Promise<object> {
  const card = { id: name, object: "learner" };
  if (!record) return { ...card, error: damage };
  const feedback = await folder.readFeedback();
  return {
    ...card,
    method: record.settings.method,
    model: record.model.keptFrom ?? record.model.source,
    state: nameOf(record),
    feedback: feedback.length,
    last_feedback: feedback.at(-1)?.time ?? null,
  };
}

function gainOf({ scores }: FeedbackRecord): number | null {
  return scores ? scores.stateful - scores.stateless : null;
}

function feedbackCard(feedback: FeedbackRecord): object {
  const fields = pick(feedback, ["t", "time", "id", "index", "question", "output", ...FEEDBACK_KINDS]);
  return { object: "feedback", ...fields, gain: gainOf(feedback) };
}

export function learnerRoutes({ learning, queue, bodyOf, responses }: LearnerService): Hono {
  async function takeFeedback(context: Context): Promise<Response> {
    const learners = learning();
    const learner = context.req.header(LEARNER_HEADER);
    if (learner === undefined)
      throw new RequestError(400, "invalid_learner", `Feedback needs the header ${LEARNER_HEADER}, as its reply did.`);
    const feedback = parsed(feedbackRequest, await bodyOf(context));
    const kinds = kindsOf(feedback, learners.context.config);
    const { record, isRepeat } = await queue.hold(() => learners.learn(learner, feedback));
    const { id, t, steps, shortfall } = record;
    return context.json({
      ...{ object: "feedback", id, learner, t, ...kinds, repeated: isRepeat },
      gain: gainOf(record),
      warning: shortfall ? `It taught nothing: ${shortfall}.` : null,
      usage: {
        total_tokens: sumBy(steps, (step) => step.tokens),
        device_seconds: sumBy(steps, (step) => step.seconds),
      },
    });
  }

  async function takeBack(learner: string, select: Selection): Promise<object> {
    const { numbers, replies } = await queue.hold(() => learning().takeBack(learner, select));
    // A request that continued one of them would write the lesson to the disk again.
    responses.forget(replies);
    return { object: "feedback", learner, deleted: numbers.length > 0, taken_back: numbers };
  }

  return new Hono()
    .post("/feedback", takeFeedback)
    .get("/learners", async ({ json }) => {
      const data: object[] = [];
      for (const learner of await learning().list()) data.push(await learnerCard(learner));
      return json({ object: "list", data });
    })
    .get("/learners/:name/feedback", async ({ req, json }) => {
      const feedback = await queue.hold(() => learning().feedbackOf(req.param("name")));
      return json({ object: "list", data: feedback.map(feedbackCard) });
    })
    .delete("/learners/:name/feedback", async ({ req, json }) =>
      json(await takeBack(req.param("name"), since(req.query("since")))),
    )
    .delete("/learners/:name/feedback/:t", async ({ req, json }) =>
      json(await takeBack(req.param("name"), numbered(req.param("t")))),
    )
    .delete("/learners/:name", async ({ req, json }) => {
      const id = req.param("name");
      await queue.hold(() => learning().delete(id));
      responses.forgetLearner(id);
      return json({ id, object: "learner", deleted: true });
    });
}
