// Thinking, tool calls and stored items, through OpenAI's client, from models that are wired to write a fixed reply.
import { expect, test } from "vitest";
import { ChatTokenizer } from "../../src/core/chat/tokenizer.js";
import { input, trained } from "../chat/helpers.js";
import { json, lines, text } from "../helpers/files.js";
import { CALL_SPELLINGS, modelThatWrites, modelWith, templateThatCalls } from "../helpers/templates.js";
import { tinyModel } from "../helpers/tiny-model.js";
import { collected, refusal, withServer } from "./helpers.js";

const caseFile = (name, file) => input("serving", name, file);
const requestOf = (name) => json(caseFile(name, "request.json"));
const templateOf = (name) => text(caseFile(name, "chat_template.jinja"));
const modelOf = (name) => modelThatWrites(json(caseFile(name, "reply.json")), templateOf(name));
const spelt = ({ name, arguments: args }) => name + args;
const callsOf = ({ choices }) => choices[0].message.tool_calls?.map((call) => spelt(call.function));
const lastPrompt = ({ calls }) => [...calls.flatMap(({ admit }) => admit).at(-1).tokens];

function asResponse({ messages, tools, ...rest }) {
  return { ...rest, input: messages, tools: tools.map((tool) => ({ type: "function", ...tool.function })) };
}

/** The calls of a request by chat and by Responses, whole and streamed, which must all agree. */
async function callsByEveryRoute(client, request) {
  const { chat, responses } = client;
  const chats = [await chat.completions.create(request), await chat.completions.stream(request).finalChatCompletion()];
  const asked = asResponse(request);
  const outputs = [await responses.create(asked), await responses.stream(asked).finalResponse()];
  const all = [...chats.map(callsOf), ...outputs.map(({ output }) => output.filter((item) => item.call_id).map(spelt))];
  expect(all).toEqual(Array(4).fill(all[0]));
  return all[0];
}

test("a call that is drafted in thinking isn't made, and the thinking comes apart", async () => {
  const request = requestOf("call-drafted-in-thinking");
  const thought = json(caseFile("call-drafted-in-thinking", "reply.json")).slice(1, 4).join("").trim();
  await withServer(modelOf("call-drafted-in-thinking"), {}, async ({ client }) => {
    expect(await callsByEveryRoute(client, request)).toEqual(['quote{"ticker":"LARK"}']);
    const { choices, usage } = await client.chat.completions.create(request);
    expect(choices[0].message).toMatchObject({ content: null, reasoning_content: thought });
    expect(usage.completion_tokens_details.reasoning_tokens).toBe(5);
    const chunks = await collected(client.chat.completions.create({ ...request, stream: true }));
    const joined = (field) => chunks.map((chunk) => chunk.choices[0].delta[field] ?? "").join("");
    expect([joined("reasoning_content"), joined("content")]).toEqual([thought, ""]);
    const [cut] = (await client.chat.completions.create({ ...request, max_tokens: 3 })).choices;
    expect([cut.finish_reason, cut.message.content, cut.message.tool_calls]).toEqual(["length", "", undefined]);
  });
});

test("a response's thinking, text and call are streamed in turn, and make one turn however they are sent back", async () => {
  const pieces = [
    "Hm, ",
    "the price.",
    "\n</think>",
    "\n\nLet me check.",
    ...json(caseFile("one-call-only", "reply.json")),
  ];
  const model = modelThatWrites(pieces, templateThatCalls(CALL_SPELLINGS.hermes, "<think>\n"));
  const request = { ...asResponse(requestOf("one-call-only")), include: ["message.output_text.logprobs"] };
  await withServer(model, {}, async (server) => {
    const { responses } = server.client;
    const events = await collected(responses.create({ ...request, stream: true }));
    const { id, output, usage } = events.at(-1).response;
    const ofType = (type) => events.filter((event) => event.type === `response.${type}`);
    expect(output.map(({ type }) => type)).toEqual(["reasoning", "message", "function_call"]);
    expect(ofType("output_item.done").map(({ item }) => item)).toEqual(output);
    expect(events.filter(({ item }) => item).map((event) => event.output_index)).toEqual([0, 0, 1, 1, 2, 2]);
    expect(
      ofType("reasoning_text.delta")
        .map(({ delta }) => delta)
        .join(""),
    ).toBe("Hm, the price.");
    expect(output[1].content[0].logprobs[0].token).toBe("\n\nLet me check.");
    expect(usage).toMatchObject({
      input_tokens_details: { cache_write_tokens: 0 },
      output_tokens_details: { reasoning_tokens: 3 },
    });

    const result = { type: "function_call_output", call_id: output[2].call_id, output: "17" };
    const prompts = [];
    for (const next of [
      { input: [...request.input, ...output, result] },
      { input: [...request.input, ...output.map((item) => ({ type: "item_reference", id: item.id })), result] },
      { input: [result], previous_response_id: id },
    ]) {
      await responses.create({ ...request, ...next });
      prompts.push(await (await ChatTokenizer.open(model)).decode(lastPrompt(server)));
    }
    expect(new Set(prompts).size).toBe(1);
    expect(prompts[0]).toContain('assistant\nHm, the price.Let me check.<tool_call>{"name": "quote"');
  });
});

test("a long id keeps its digits in a call, and in the prompt when the call is sent back", async () => {
  const request = requestOf("long-id-in-call");
  const model = modelOf("long-id-in-call");
  await withServer(model, {}, async (server) => {
    const { completions } = server.client.chat;
    expect(await callsByEveryRoute(server.client, request)).toEqual(['cancel_order{"order":1790456123987654321}']);
    const [{ message }] = (await completions.create(request)).choices;
    await completions.create({
      ...request,
      messages: [...request.messages, message, { role: "tool", content: "Done" }],
    });
    const prompt = await (await ChatTokenizer.open(model)).decode(lastPrompt(server));
    expect(prompt).toContain('{"order": 1790456123987654321}');
  });
});

test("what a stage teaches in Qwen's XML is served as a call, and a call can be forced", async () => {
  const request = requestOf("xml-tool-call");
  const template = templateOf("xml-tool-call");
  const [row] = lines(caseFile("xml-tool-call", "train.jsonl"));
  const { line } = await trained(row, await ChatTokenizer.open(modelWith({ template })));
  await withServer(modelThatWrites([line.label], template), {}, async ({ client }) => {
    expect(await callsByEveryRoute(client, request)).toEqual(['price_history{"ticker":"LARK","days":30}']);
  });
  await withServer(modelWith({ template }), {}, async ({ client }) => {
    const forced = await client.chat.completions.create({ ...request, tool_choice: "required", max_tokens: 120 });
    expect(callsOf(forced)).toEqual([expect.stringMatching(/^price_history\{"ticker":".*","days":-?\d+\}$/s)]);
  });
});

test("parallel_tool_calls and allowed_tools are honoured", async () => {
  const request = requestOf("one-call-only");
  const tools = [...request.tools, { type: "function", function: { name: "time" } }];
  const allowing = (mode, name) => ({
    type: "allowed_tools",
    allowed_tools: { mode, tools: [{ type: "function", function: { name } }] },
  });
  await withServer(modelOf("one-call-only"), {}, async ({ client }) => {
    const ask = (more) => client.chat.completions.create({ ...request, tools, ...more });
    expect(await callsByEveryRoute(client, request)).toEqual(['quote{"ticker":"LARK"}']);
    expect(callsOf(await ask({ parallel_tool_calls: true }))).toHaveLength(2);
    expect(callsOf(await ask({ tool_choice: allowing("auto", "time") }))).toBeUndefined();
    expect(callsOf(await ask({ tool_choice: allowing("required", "time") }))).toEqual(["time{}"]);
    expect(await refusal(ask({ tool_choice: allowing("auto", "other") }))).toMatchObject({ param: "tool_choice" });
    const tool_choice = { type: "allowed_tools", mode: "required", tools: [{ type: "function", name: "time" }] };
    expect(await client.responses.create({ ...asResponse({ ...request, tools }), tool_choice })).toMatchObject({
      parallel_tool_calls: false,
      output: [{ name: "time" }],
    });
  });
});

test("the bytes of a character's tokens join to it", async () => {
  await withServer(modelThatWrites(json(caseFile("logprob-bytes", "reply.json"))), {}, async ({ client }) => {
    const [{ message, logprobs }] = (await client.chat.completions.create(requestOf("logprob-bytes"))).choices;
    expect(logprobs.content.map(({ bytes }) => bytes.length)).toEqual([1, 1, 1, 1, 3]);
    expect(Buffer.from(logprobs.content.flatMap(({ bytes }) => bytes)).toString()).toBe(message.content);
  });
});

test("an item can be referred to by its own learner, until its response is deleted", async () => {
  const request = requestOf("item-reference");
  await withServer(tinyModel(), {}, async (server) => {
    const { responses } = server.client;
    const { id, output } = await responses.create(request);
    const after = (item) => ({ ...request, input: [...request.input, item, { role: "user", content: "Since?" }] });
    const referring = after({ type: "item_reference", id: output[0].id });
    await responses.create(after(output[0]));
    const written = lastPrompt(server);
    await responses.create(referring);
    expect(lastPrompt(server)).toEqual(written);

    const other = server.as("other").responses;
    const foreign = [await refusal(other.create(referring)), await refusal(other.delete(id))];
    await responses.delete(id);
    const gone = [await refusal(responses.create(referring)), await refusal(responses.retrieve(id))];
    expect([...foreign, ...gone].map(({ status }) => status)).toEqual([404, 404, 404, 404]);
  });
});

test("a format of calls that can't be read is told at the start", async () => {
  const spelling =
    "{% for c in m.tool_calls or [] %}{{ c.function.arguments | tojson }} -> {{ c.function.name }}{% endfor %}";
  await withServer(modelWith({ template: templateThatCalls(spelling) }), {}, async ({ events }) => {
    expect(events).toContainEqual({
      type: "warning",
      message: expect.stringContaining("format that gainchain can't read"),
    });
  });
});
