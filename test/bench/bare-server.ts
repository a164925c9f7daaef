// The least that holds simulated Pis: TLS, ws and JSON.parse. It checks nothing and keeps nothing.
import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { createServer } from "node:https";
import { WebSocketServer } from "ws";
import { DEFAULT_HEARTBEAT_INTERVAL_S, PROTOCOL_VERSION } from "../../shared/protocol/constants.ts";

const GREETING = JSON.stringify({ type: "greeting", protocols: [PROTOCOL_VERSION], trust_updates: [] });
const WELCOME = JSON.stringify({
  type: "welcome",
  approved: true,
  reason: null,
  name: "pi",
  heartbeat_interval_s: DEFAULT_HEARTBEAT_INTERVAL_S,
});
// So that heartbeats carry the same minutes as they do to a hub.
const HISTORY_REQUEST = JSON.stringify({ type: "history_request", minutes: 1 });

const [credentialsPath = "", port] = process.argv.slice(2);
const server = createServer(JSON.parse(readFileSync(credentialsPath, "utf8")));
const sockets = new WebSocketServer({ server, perMessageDeflate: false });

let answered = (): void => {};

sockets.on("connection", (socket) => {
  socket.on("error", () => {}).on("pong", (data) => data.length > 0 && answered());
  socket.on("message", (frame) => {
    const { type } = JSON.parse(frame.toString());
    if (type === "result") answered();
    if (type !== "hello") return;
    socket.send(WELCOME);
    socket.send(HISTORY_REQUEST);
  });
  socket.send(GREETING);
});

// /command and /ping send one message to all, and answer once each has replied.
server.on("request", ({ url }, response) => {
  const count = sockets.clients.size;
  const command_id = randomBytes(16).toString("hex");
  const command = JSON.stringify({
    type: "command",
    command_id,
    kind: "exec",
    params: { shell: "true", timeout_s: 60 },
  });
  let waiting = count;
  answered = () => void (--waiting === 0 && response.end(String(count)));
  for (const socket of sockets.clients) url === "/ping" ? socket.ping("true") : socket.send(command);
});

server.listen({ port: Number(port), backlog: 4096 }, () => console.log("listening"));
