// The least that holds simulated Pis: TLS, ws and JSON.parse. It checks nothing and keeps nothing.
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

sockets.on("connection", (socket) => {
  socket.on("error", () => {});
  socket.on("message", (frame) => {
    if (JSON.parse(frame.toString()).type !== "hello") return;
    socket.send(WELCOME);
    socket.send(HISTORY_REQUEST);
  });
  socket.send(GREETING);
});

// Any request sends one message to all, and is answered when each has sent it back.
server.on("request", (_request, response) => {
  const count = sockets.clients.size;
  let waiting = count;
  const answered = (): unknown => --waiting === 0 && response.end(String(count));
  for (const socket of sockets.clients) socket.once("pong", answered).ping("true");
});

server.listen({ port: Number(port), backlog: 4096 }, () => console.log("listening"));
