import type { Cluster, Condition } from "../api/contract/clusters.ts";
import type { Collection } from "../store/collection.ts";

/** The members, their summary and the phase are derived, and never stored. */
export interface ClusterRecord {
  id: number;
  name: string;
  /** Counts the changes to `spec`. */
  generation: number;
  created_at: string;
  spec: Cluster["spec"];
  conditions: Condition[];
  /** When `Ready` last became true. */
  last_ready_at: string | null;
}

export const clusterRecords: Collection<ClusterRecord, "name"> = {
  name: "clusters",
  kept: "memory",
  indexes: { name: (cluster) => [cluster.name.toLowerCase()] },
};
