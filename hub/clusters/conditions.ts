import { isDeepStrictEqual } from "node:util";
import type { Cluster, Condition } from "../api/contract/clusters.ts";
import type { ClusterRecord } from "./cluster-record.ts";

/** A condition as just observed, before it is compared with the stored one. */
export type Finding = Pick<Condition, "type" | "status" | "reason" | "message">;

export function isTrue(conditions: readonly Finding[], type: string): boolean {
  return conditions.some((condition) => condition.type === type && condition.status === "True");
}

/** The same record if nothing changed. A transition time moves only when its status does. */
export function withFindings(
  cluster: ClusterRecord,
  findings: readonly Finding[],
  now: string,
): ClusterRecord {
  const conditions = findings.map((finding): Condition => {
    const unmoved = cluster.conditions.find(
      ({ type, status }) => type === finding.type && status === finding.status,
    );
    const lastTransitionTime = unmoved?.lastTransitionTime ?? now;
    return { ...finding, lastTransitionTime, observedGeneration: cluster.generation };
  });
  if (isDeepStrictEqual(conditions, cluster.conditions)) return cluster;
  const becameReady = isTrue(conditions, "Ready") && !isTrue(cluster.conditions, "Ready");
  return { ...cluster, conditions, last_ready_at: becameReady ? now : cluster.last_ready_at };
}

/** `Ready` sums up the other conditions. */
export function readiness(findings: readonly Finding[], wasEverReady: boolean): Finding {
  const unmet = findings.filter(({ status }) => status !== "True").map(({ type }) => type);
  if (unmet.length === 0)
    return { type: "Ready", status: "True", reason: "Ready", message: "The cluster is ready" };
  const reason = wasEverReady ? "InProgress" : "Bootstrapping";
  return { type: "Ready", status: "False", reason, message: `Waiting for conditions: ${unmet.join(", ")}` };
}

export function phaseOf(conditions: readonly Finding[]): Cluster["status"]["phase"] {
  if (!isTrue(conditions, "Discovered")) return "Discovering";
  return isTrue(conditions, "Ready") ? "Ready" : "Degraded";
}
