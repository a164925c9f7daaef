import type { Clusters } from "../../clusters/clusters.ts";
import { type Cluster, clusterRoutes } from "../contract/clusters.ts";
import type { Api } from "../server.ts";

export function addClusterRoutes(api: Api, clusters: Clusters): void {
  api.handle(clusterRoutes.list, async ({ query }) => {
    const page = await clusters.list(query);
    return query.nodes ? page : { ...page, data: page.data.map(withoutNodes) };
  });
  api.handle(clusterRoutes.get, async ({ params, query }) => {
    const cluster = await clusters.get(params.id);
    return { data: query.nodes ? cluster : withoutNodes(cluster) };
  });
}

const withoutNodes = (cluster: Cluster): Cluster => ({
  ...cluster,
  status: { ...cluster.status, nodes: [] },
});
