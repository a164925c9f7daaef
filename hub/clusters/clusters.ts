import type { Assignment, Cluster, ClusterChange, NewCluster } from "../api/contract/clusters.ts";
import { DEFAULT_CLUSTER_ID } from "../api/contract/nodes.ts";
import { type Page, type PageQuery, pageOf } from "../api/contract/route.ts";
import type { Caller } from "../jobs/access.ts";
import { Assignments } from "./assignment.ts";
import { type ClusterRecord, claimedNodes, clusterRecords, existingCluster } from "./cluster-record.ts";
import { phaseOf } from "./conditions.ts";
import { Declarations } from "./declarations.ts";
import { DefaultCluster, unclaimedMembers } from "./default-cluster.ts";
import type { ClusterDeps } from "./deps.ts";
import { memberOf, summarise } from "./plain-cluster.ts";

/** What the API does with clusters. */
export class Clusters {
  private readonly listeners = new Set<(id: number) => void>();
  private readonly unclaimed: DefaultCluster;
  private readonly declarations: Declarations;
  private readonly assignments: Assignments;

  constructor(private readonly deps: ClusterDeps) {
    this.unclaimed = new DefaultCluster(deps, this.changed);
    this.declarations = new Declarations(deps);
    this.assignments = new Assignments(deps, this.declarations);
  }

  open(): Promise<void> {
    return this.unclaimed.open();
  }

  run(signal: AbortSignal): Promise<void> {
    return this.unclaimed.run(signal);
  }

  onChange(signal: AbortSignal, listener: (id: number) => void): void {
    if (signal.aborted) return;
    this.listeners.add(listener);
    signal.addEventListener("abort", () => this.listeners.delete(listener), { once: true });
  }

  async list(query: PageQuery): Promise<Page<Cluster>> {
    await this.unclaimed.catchUp();
    return pageOf(this.deps.store.all(clusterRecords), query, (cluster) => this.viewOf(cluster));
  }

  async get(idOrName: string | number): Promise<Cluster> {
    await this.unclaimed.catchUp();
    return this.viewOf(existingCluster(this.deps.store, idOrName));
  }

  async create(caller: Caller, wanted: NewCluster): Promise<Cluster> {
    return this.get(await this.declarations.create(caller, wanted));
  }

  async update(caller: Caller, idOrName: string, change: ClusterChange): Promise<Cluster> {
    return this.get(await this.declarations.update(caller, idOrName, change));
  }

  async remove(caller: Caller, idOrName: string, force: boolean): Promise<void> {
    await this.declarations.remove(caller, idOrName, force);
  }

  async assign(caller: Caller, nodeId: number, wanted: Assignment): Promise<Cluster> {
    return this.get(await this.assignments.assign(caller, nodeId, wanted));
  }

  private readonly changed = (id: number): void => {
    for (const listener of this.listeners) listener(id);
  };

  private viewOf(stored: ClusterRecord): Cluster {
    const { store } = this.deps;
    const isDefault = stored.id === DEFAULT_CLUSTER_ID;
    const cluster = isDefault ? this.unclaimed.current(stored) : stored;
    const { id, name, generation, created_at, spec, conditions, last_ready_at } = cluster;
    const summary = summarise(isDefault ? unclaimedMembers(store) : claimedNodes(store, id).map(memberOf));
    const { lastDiscovery } = this.unclaimed;
    const status = {
      phase: phaseOf(cluster),
      conditions,
      lastReadyTime: last_ready_at,
      lastDiscovery,
      ...summary,
      pools: [],
      pendingConsents: [],
    };
    return { id, name, generation, created_at, spec, status };
  }
}
