import type { ClusterDeps } from "./clusters/deps.ts";
import { ConfiguredClusters } from "./clusters/kubernetes/configured.ts";
import { kubernetesObserver } from "./clusters/kubernetes/observer.ts";
import type { Runtimes } from "./clusters/runtime.ts";
import type { LeaderService } from "./leader.ts";
import type { ServerSettings } from "./settings.ts";

type Parts = Pick<ClusterDeps, "store" | "audit" | "clock" | "log"> & { settings: ServerSettings };

/** The runtimes that speak to a Kubernetes API, and the service that declares the clusters of --kubeconfig. */
export function assembleKubernetes({ settings, ...deps }: Parts): LeaderService & { runtimes: Runtimes } {
  const configured = new ConfiguredClusters(settings.kubeconfig, deps);
  const kubernetes = kubernetesObserver((name) => configured.fileOf(name));
  return { runtimes: { kubernetes }, run: (signal) => configured.run(signal) };
}
