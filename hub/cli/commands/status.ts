import type { Command } from "commander";
import type { NodeCounts } from "../../api/contract/nodes.ts";
import { clusterTrouble, isHubDown, isMethodFailing } from "../../api/contract/troubles.ts";
import type { HubClient } from "../client/hub-client.ts";
import { defineCommand, type Invocation, withHub } from "../define.ts";
import { countsLine } from "../terminal/format.ts";
import type { Columns } from "../terminal/output.ts";

interface Problem {
  message: string;
  /** The command that tells more. */
  see: string;
}

const COLUMNS: Columns<Problem> = {
  PROBLEM: ({ message }) => ({ text: message, tone: "bad" }),
  SEE: ({ see }) => see,
};

export function addStatus(program: Command): void {
  defineCommand(program, {
    usage: "status",
    summary: "Tell whether anything is wrong in the fleet, and exit with 1 if so",
    examples: ["status", "status --json"],
  }).action(withHub(status));
}

async function status({ hub, out }: Invocation<unknown>): Promise<void> {
  const counts = await hub.call("GET /nodes/counts", {});
  const problems = [...nodeProblems(counts), ...(await otherProblems(hub))];
  out.result({ nodes: counts, problems }, () => {
    out.fields({ Nodes: countsLine(counts.by_status), Types: countsLine(counts.by_type) });
    out.line();
    if (problems.length > 0) out.table(problems, COLUMNS);
    else out.line("Nothing is wrong.", "good");
    if (counts.awaiting_approval > 0)
      out.note(`Waiting for approval: ${counts.awaiting_approval}. See "pi-controller nodes --waiting".`);
  });
  if (problems.length > 0) process.exitCode = 1;
}

const problem = (message: string, command: string): Problem => ({ message, see: `pi-controller ${command}` });

function nodeProblems({ by_status, by_warning }: NodeCounts): Problem[] {
  return [
    { name: "not_ready", count: by_status.not_ready, flag: "--status" },
    { name: "failed", count: by_status.failed, flag: "--status" },
    ...by_warning.map((warning) => ({ ...warning, flag: "--warning" })),
  ]
    .filter(({ count }) => count > 0)
    .map(({ name, count, flag }) =>
      problem(`${name}: ${count} ${count === 1 ? "Pi" : "Pis"}`, `nodes ${flag} ${name}`),
    );
}

async function otherProblems(hub: HubClient): Promise<Problem[]> {
  const raft = await hub.call("GET /raft/status", {});
  // Only a leader knows how the rest is doing.
  if (raft.stale) return [problem("This hub reaches no leader", "raft status")];
  const hubs = raft.enabled ? await hub.list("GET /raft/members", {}) : [];
  const clusters = await hub.list("GET /clusters", { query: { nodes: false } });
  const methods = await hub.list("GET /discovery/methods", {});
  const failing = new Set(methods.filter(isMethodFailing).map(({ method }) => method));
  return [
    ...hubs.filter(isHubDown).map(({ name }) => problem(`Hub ${name} is down`, "raft status")),
    ...clusters.flatMap((cluster) => {
      const trouble = clusterTrouble(cluster);
      return trouble ? problem(`Cluster ${cluster.name} ${trouble}`, `cluster status ${cluster.name}`) : [];
    }),
    ...[...failing].map((method) => problem(`Discovery by ${method} has an error`, "discovery")),
  ];
}
