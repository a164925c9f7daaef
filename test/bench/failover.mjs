// How long writes fail after the leader dies, and after a planned handover: node test/bench/failover.mjs [ROUNDS]
// Three hubs, their etcds and 50 simulated Pis run on loopback. Build first.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { request } from "node:https";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { setTimeout as pause } from "node:timers/promises";
import { fileURLToPath } from "node:url";

const ROUNDS = Number(process.argv[2] ?? 5);
const AGENTS = 50;
const root = mkdtempSync(join(tmpdir(), "pi-fleet-bench-"));
const children = [];

function run(program, args) {
  const path = fileURLToPath(new URL(`../../${program}`, import.meta.url));
  const child = spawn(process.execPath, [path, ...args], { stdio: "ignore" });
  children.push({ child, ended: once(child, "exit") });
  return child;
}

async function until(attempt) {
  for (const deadline = performance.now() + 60_000; performance.now() < deadline; await pause(20)) {
    const outcome = await attempt().catch(() => null);
    if (outcome) return outcome;
  }
  throw new Error(`Gave up on ${attempt}`);
}

async function start(hub) {
  const flags = [
    "--name",
    hub.name,
    "--node-id",
    hub.name,
    "--data-dir",
    hub.dir,
    "--port",
    String(hub.port),
  ];
  hub.child = run("dist/pi-controller.mjs", [...flags, "--host", "127.0.0.1", "--ui-port", "0", "--no-mdns"]);
  await until(async () => {
    const running = JSON.parse(readFileSync(join(hub.dir, "running.json"), "utf8"));
    return running.pid === hub.child.pid && Object.assign(hub, { port: running.port, url: running.url });
  });
}

async function call({ url, dir }, method, path, body) {
  const read = (name) => readFileSync(join(dir, name), "utf8").trim();
  const headers = { authorization: `Bearer ${read("admin-token")}`, "content-type": "application/json" };
  const asking = request(`${url}/api/v1${path}`, { method, headers, ca: read("fleet-ca.pem"), agent: false });
  const [response] = await once(asking.end(body && JSON.stringify(body)), "response");
  const { data, message } = await json(response);
  if (response.statusCode >= 300) throw new Error(message);
  return data;
}

const agentsAreOn = (hub) =>
  until(async () => {
    await pause(200);
    return (await call(hub, "GET", "/nodes")).filter((node) => node.connected).length === AGENTS;
  });

/** From the disturbance until a write through a follower succeeds, and until every agent is back. */
async function measure(hubs, disturb) {
  await until(async () => (await call(hubs[0], "GET", "/raft/members")).every(({ healthy }) => healthy));
  // Links must be old enough for agents to have forgotten their backoff.
  await pause(10_000);
  const { leader: name } = await call(hubs[0], "GET", "/raft/status");
  const leader = hubs.find((hub) => hub.name === name);
  const follower = hubs.findLast((hub) => hub !== leader);
  const began = performance.now();
  await disturb(leader);
  await until(() => call(follower, "POST", "/join-tokens", {}));
  const writes = performance.now() - began;
  await agentsAreOn(follower);
  const agents = performance.now() - began;
  if (leader.child.killed) await start(leader);
  return { writes, agents };
}

try {
  const hubs = ["a", "b", "c"].map((name) => ({ name, dir: join(root, name), port: 0 }));
  await Promise.all(hubs.map(start));
  const [first, ...others] = hubs;
  for (const hub of others) {
    const { pairing_code } = await call(hub, "POST", "/raft/pairing-code", {});
    await call(first, "POST", "/raft/members", { address: hub.url, pairing_code });
  }
  const { token } = await call(first, "POST", "/join-tokens", {});
  run("build/simulate.cjs", ["--controller-url", first.url, "--token", token, "--count", String(AGENTS)]);
  await agentsAreOn(first);
  const disturbances = {
    "kill -9 of the leader": async ({ child }) => child.kill("SIGKILL") && once(child, "exit"),
    "planned handover": (leader) => call(leader, "POST", "/raft/handover", {}),
  };
  for (const [name, disturb] of Object.entries(disturbances)) {
    const rounds = [];
    while (rounds.length < ROUNDS) rounds.push(await measure(hubs, disturb));
    const seconds = (key) => rounds.map((round) => (round[key] / 1000).toFixed(2)).join(" ");
    console.log(
      `${name}\n  writes work after (s): ${seconds("writes")}\n  agents are back (s):   ${seconds("agents")}`,
    );
  }
} finally {
  for (const { child } of children) child.kill("SIGKILL");
  await Promise.all(children.map(({ ended }) => ended));
  rmSync(root, { recursive: true, force: true, maxRetries: 5 });
}
