import type { Command } from "commander";
import type { Cluster } from "../../api/contract/clusters.ts";
import { defineCommand, type Invocation, withHub } from "../define.ts";
import { ago, bytes, someNames, statusCell } from "../terminal/format.ts";
import type { Output } from "../terminal/output.ts";

export function addCluster(program: Command): void {
  const examples = ["cluster status", "cluster status default --json"];
  const cluster = defineCommand(program, {
    usage: "cluster",
    summary: "Show the state of clusters",
    examples,
  });
  cluster.action(withHub(status));
  defineCommand(cluster, {
    usage: "status [CLUSTER]",
    summary: "Show the phase, resources and conditions of one cluster, or of all (the default)",
    examples,
  }).action(withHub(status));
}

async function status({ hub, out, args: [id] }: Invocation<unknown>): Promise<void> {
  const found = id
    ? await hub.call("GET /clusters/:id", { params: { id } })
    : await hub.list("GET /clusters", {});
  out.result(found, () => {
    for (const [index, cluster] of [found].flat().entries()) {
      if (index > 0) out.line();
      show(out, cluster);
    }
  });
}

function show(out: Output, { name, spec, status }: Cluster): void {
  const summary = status.resourceSummary;
  out.fields({
    Cluster: name,
    Phase: statusCell(status.phase),
    Runtime: spec.runtime,
    Nodes: `${summary.readyNodes} of ${summary.nodeCount} ready`,
    "Not ready": someNames(status.nodes.filter((node) => !node.ready)),
    CPU: `${summary.allocatableCPU} of ${summary.totalCPU} cores available`,
    Memory: `${memory(summary.allocatableMemory)} of ${memory(summary.totalMemory)} available`,
  });
  if (status.conditions.length === 0) return;
  out.line();
  out.table(status.conditions, {
    CONDITION: (condition) => condition.type,
    STATUS: (condition) => ({
      text: condition.status,
      tone: condition.status === "True" ? "good" : "warning",
    }),
    SINCE: (condition) => ago(condition.lastTransitionTime),
    REASON: (condition) => condition.reason,
    MESSAGE: (condition) => condition.message,
  });
}

/** A Kubernetes quantity such as `3884328Ki`, for people. */
function memory(quantity: string): string {
  const [, amount, unit = ""] = /^(\d+)(Ki|Mi|Gi|Ti)?$/.exec(quantity) ?? [];
  return amount ? bytes(Number(amount) * 1024 ** ["", "Ki", "Mi", "Gi", "Ti"].indexOf(unit)) : quantity;
}
