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
  api.handle(clusterRoutes.create, async ({ actor, body }) => ({ data: await clusters.create(actor, body) }));
  api.handle(clusterRoutes.update, async ({ actor, params, body }) => ({
    data: await clusters.update(actor, params.id, body),
  }));
  api.handle(clusterRoutes.remove, ({ actor, params, query }) =>
    clusters.remove(actor, params.id, query.force),
  );
  api.handle(clusterRoutes.assign, async ({ actor, params, body }) => ({
    data: await clusters.assign(actor, params.id, body),
  }));
}

const withoutNodes = (cluster: Cluster): Cluster => ({
  ...cluster,
  status: {
    ...cluster.status,
    nodes: [],
    pools: cluster.status.pools.map((pool) => ({ ...pool, members: [] })),
  },
});
