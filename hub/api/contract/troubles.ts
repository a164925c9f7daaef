// What counts as wrong, for the dashboard's overview and the command line alike. No zod here, so that both can load it.
import type { Cluster } from "./clusters.ts";
import type { MethodHealth } from "./discovery.ts";
import type { RaftMember } from "./raft.ts";

export const isHubDown = ({ voter, healthy }: RaftMember): boolean => voter && !healthy;

export const isMethodFailing = ({ enabled, last_error }: MethodHealth): boolean =>
  enabled && Boolean(last_error);

/** What to say after its name, or null if all is well. */
export function clusterTrouble({ name, status }: Cluster): string | null {
  // The default cluster is degraded just when a Pi is not ready, which is said already.
  if (name === "default") return null;
  if (status.phase === "Degraded") return "is degraded";
  // A cluster that fails before it was ever ready is still bootstrapping.
  return status.conditions.some(({ reason }) => reason === "Error") ? "has a failed step" : null;
}
