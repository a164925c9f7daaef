import type { Alerts } from "./alerts/alerts.ts";
import { addClusterRoutes } from "./api/routes/clusters.ts";
import type { Api } from "./api/server.ts";
import { Clusters } from "./clusters/clusters.ts";
import type { ClusterDeps } from "./clusters/deps.ts";
import type { Runtimes } from "./clusters/runtime.ts";
import { slurm } from "./clusters/slurm/runtime.ts";

type Parts = Omit<ClusterDeps, "excuses"> & { api: Api; alerts: Alerts };

/** Clusters with their runtimes, as a leader service. */
export function assembleClusters({ api, alerts, ...deps }: Parts): Clusters {
  const runtimes: Runtimes = { slurm, ...deps.runtimes };
  const clusters = new Clusters({ ...deps, runtimes, excuses: () => alerts.excuses() });
  addClusterRoutes(api, clusters);
  return clusters;
}
