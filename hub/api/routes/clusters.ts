import type { Clusters } from "../../clusters/clusters.ts";
import { clusterRoutes } from "../contract/clusters.ts";
import type { Api } from "../server.ts";

export function addClusterRoutes(api: Api, clusters: Clusters): void {
  api.handle(clusterRoutes.list, ({ query }) => clusters.list(query));
  api.handle(clusterRoutes.get, async ({ params }) => ({ data: await clusters.get(params.id) }));
}
