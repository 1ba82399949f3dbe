// The environments of openenv_server.py, as openenv 0.10 serves them: one session at a time.
import { WebSocketServer } from "ws";
import { sendJson, serve } from "../helpers/mock-server.js";

const observed = (observation, reward = null, done = false) => ["observation", { observation, reward, done }];
const failed = (code, message, more) => ["error", { code, message, ...more }];
const invalid = (field, msg) => failed("VALIDATION_ERROR", "Invalid message", { errors: [{ loc: [field], msg }] });
const unserialisable = (code, type) => failed(code, `Unable to serialize unknown type: <class '${type}'>`);

function counter() {
  let left = 0;
  const count = (reward) => observed({ left, metadata: { secret: 1 } }, reward, left <= 0);
  return {
    action: { by: { type: "integer", minimum: 1, maximum: 2 } },
    reset({ seed }) {
      left = 2 + (seed % 3);
      return count();
    },
    step({ by }) {
      if (![1, 2].includes(by)) return invalid("by", "Too large");
      left -= by;
      return count(Number(left === 0));
    },
  };
}

const board = () => ({
  action: { square: { type: "integer" } },
  reset: () => observed({ metadata: { free: [1] } }),
  step({ square }) {
    if (square < 0) return unserialisable("SESSION_ERROR", "ValueError");
    if (square === 9) return unserialisable("EXECUTION_ERROR", "object");
    return failed("EXECUTION_ERROR", `Square ${square} is taken.`);
  },
});

function quiz(hasOwnAction) {
  const tool = { name: "double", description: "Doubles n." };
  const schema = { type: "object", properties: { n: { type: "integer", minimum: 0, maximum: 9 } }, required: ["n"] };
  return {
    action: { type: { const: "call_tool" }, tool_name: { type: "string" }, arguments: { type: "object" } },
    reset: () => observed({ metadata: { question: "What is 2 doubled?" } }),
    mcp: ({ id }) => ["mcp", { jsonrpc: "2.0", id, result: { tools: [{ ...tool, inputSchema: schema }] } }],
    step({ type, tool_name, arguments: args }) {
      if (type === "list_tools" && hasOwnAction) return invalid("type", "Input should be 'call_tool'");
      if (type === "list_tools") return observed({ tools: [{ ...tool, input_schema: schema }] });
      const error = { error_type: "tool_not_found", message: `Unknown tool: '${tool_name}'` };
      if (tool_name !== "double") return observed({ tool_name, result: null, error });
      const data = 2 * args.n;
      const result = { content: [{ type: "text", text: String(data) }], structured_content: { result: data }, data };
      return observed({ tool_name, result, error: null }, Number(data === 4), data === 4);
    },
  };
}

const ENVIRONMENTS = { counter, board, quiz: () => quiz(false), "quiz-subclass": () => quiz(true) };

export async function mockOpenEnv(name) {
  const properties = ENVIRONMENTS[name]().action;
  const action = {
    type: "object",
    properties: { ...properties, metadata: {} },
    required: Object.keys(properties),
    additionalProperties: false,
  };
  const { url, server } = await serve((_, response) => sendJson(response, 200, { action }));
  let isBusy = false;
  new WebSocketServer({ server, path: "/ws" }).on("connection", (socket) => {
    const send = ([type, data]) => socket.send(JSON.stringify({ type, data }));
    if (isBusy) {
      send(failed("CAPACITY_REACHED", "Full."));
      return socket.close();
    }
    isBusy = true;
    const environment = ENVIRONMENTS[name]();
    socket.on("message", (text) => {
      const { type, data } = JSON.parse(text);
      const reply = environment[type]?.(data);
      if (reply) send(reply);
      if (type !== "close" && reply[1].code !== "SESSION_ERROR") return;
      isBusy = false;
      socket.close();
    });
  });
  return url;
}
