import { isDeepStrictEqual } from "node:util";
import { aborted, type Clock, timestamp } from "../../shared/clock.ts";
import { messageOf } from "../../shared/errors.ts";
import type { Logger } from "../../shared/log.ts";
import type { Cluster } from "../api/contract/clusters.ts";
import { DEFAULT_CLUSTER_ID } from "../api/contract/nodes.ts";
import { type Page, type PageQuery, pageOf } from "../api/contract/route.ts";
import { Refusal } from "../errors.ts";
import { clusterIdOf, type NodeRecord, nodeRecords } from "../nodes/node-record.ts";
import type { Collection, Reader } from "../store/collection.ts";
import type { Store } from "../store/store.ts";
import { type ClusterRecord, clusterRecords } from "./cluster-record.ts";
import { phaseOf, readiness, withFindings } from "./conditions.ts";
import { type Member, memberOf, observe, summarise } from "./plain-cluster.ts";

export const CLUSTER_COLLECTIONS: readonly Collection<unknown>[] = [clusterRecords];

/** A fleet that boots together is written down once in this time, rather than once for each Pi. */
export const DEBOUNCE_MS = 1000;

export class Clusters {
  /** The clusters whose members have changed since their conditions were last committed. */
  private readonly stale = new Set<number>();
  private readonly listeners = new Set<(id: number) => void>();

  constructor(private readonly deps: { store: Store; clock: Clock; log: Logger }) {}

  /** Makes the cluster `default` on the first start. */
  async open(): Promise<void> {
    const now = timestamp(this.deps.clock);
    await this.deps.store.transact((tx) => {
      if (tx.get(clusterRecords, DEFAULT_CLUSTER_ID)) return;
      const cluster: ClusterRecord = {
        id: tx.nextId(clusterRecords),
        name: "default",
        generation: 1,
        created_at: now,
        spec: { runtime: "none" },
        conditions: [],
        last_ready_at: null,
      };
      tx.put(clusterRecords, cluster.id, observed(tx, cluster, now));
    });
  }

  async run(signal: AbortSignal): Promise<void> {
    const { store, clock } = this.deps;
    let idle = new AbortController();
    store.watch(nodeRecords, signal, (after, before) => {
      for (const id of clustersAffected(before, after)) this.stale.add(id);
      if (this.stale.size > 0 && !idle.signal.aborted) idle.abort();
    });
    signal.addEventListener("abort", () => idle.abort(), { once: true });
    for (const { id } of store.all(clusterRecords)) this.stale.add(id);
    while (!signal.aborted) {
      idle = new AbortController();
      if (this.stale.size === 0) await aborted(idle.signal);
      await clock.sleep(DEBOUNCE_MS, signal);
      if (!signal.aborted) await this.reconcileStale();
    }
    this.stale.clear();
  }

  onChange(signal: AbortSignal, listener: (id: number) => void): void {
    if (signal.aborted) return;
    this.listeners.add(listener);
    signal.addEventListener("abort", () => this.listeners.delete(listener), { once: true });
  }

  async list(query: PageQuery): Promise<Page<Cluster>> {
    await this.reconcileStale();
    return pageOf(this.deps.store.all(clusterRecords), query, (cluster) => this.viewOf(cluster));
  }

  async get(idOrName: string): Promise<Cluster> {
    const { store } = this.deps;
    await this.reconcileStale();
    const cluster =
      store.get(clusterRecords, idOrName) ?? store.find(clusterRecords, "name", idOrName.toLowerCase())[0];
    if (cluster) return this.viewOf(cluster);
    throw new Refusal(
      "not_found",
      `There is no cluster "${idOrName}". See \`pi-controller cluster status\`.`,
    );
  }

  /** Readers call it too, so that the conditions they get agree with the nodes beside them. */
  private async reconcileStale(): Promise<void> {
    const { store, clock, log } = this.deps;
    for (const id of [...this.stale]) {
      this.stale.delete(id);
      try {
        await store.transact((tx) => {
          const before = tx.get(clusterRecords, id);
          const after = before && observed(tx, before, timestamp(clock));
          if (after && after !== before) tx.put(clusterRecords, id, after);
        });
        for (const listener of this.listeners) listener(id);
      } catch (error) {
        this.stale.add(id);
        log.debug("Cannot save a cluster's conditions yet", { cluster: id, cause: messageOf(error) });
      }
    }
  }

  private viewOf(stored: ClusterRecord): Cluster {
    const { store, clock } = this.deps;
    // The same as what is stored, unless the hub cannot write, or a commit is under way.
    const cluster = observed(store, stored, timestamp(clock));
    const { id, name, generation, created_at, spec, conditions, last_ready_at } = cluster;
    const summary = summarise(membersOf(store, id));
    const status = { phase: phaseOf(conditions), conditions, lastReadyTime: last_ready_at, ...summary };
    return { id, name, generation, created_at, spec, status };
  }
}

function membersOf(reader: Reader, clusterId: number): Member[] {
  return reader
    .all(nodeRecords)
    .filter((node) => clusterIdOf(node) === clusterId)
    .map(memberOf);
}

function observed(reader: Reader, cluster: ClusterRecord, now: string): ClusterRecord {
  const findings = observe(membersOf(reader, cluster.id));
  return withFindings(cluster, [...findings, readiness(findings, cluster.last_ready_at !== null)], now);
}

function clustersAffected(before: NodeRecord | undefined, after: NodeRecord | undefined): number[] {
  const [was, is] = [before, after].map((node) => node && { id: clusterIdOf(node), member: memberOf(node) });
  return isDeepStrictEqual(was, is) ? [] : [was?.id, is?.id].filter((id) => typeof id === "number");
}
