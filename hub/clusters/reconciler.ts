import { setMaxListeners } from "node:events";
import { aborted } from "../../shared/clock.ts";
import { messageOf } from "../../shared/errors.ts";
import { DEFAULT_CLUSTER_ID } from "../api/contract/nodes.ts";
import { nodeRecords } from "../nodes/node-record.ts";
import { type ClusterRecord, clusterRecords } from "./cluster-record.ts";
import { isTrue } from "./conditions.ts";
import { isFree } from "./demands.ts";
import type { ClusterDeps } from "./deps.ts";
import { Reconciliation } from "./reconciliation.ts";

/** A burst of events is one pass. */
const PAUSE_MS = 250;
/** After an event, passes come often, and then ever more rarely, down to the period at which drift is found. */
const FIRST_REST_MS = 500;
/** Something is awaited, and should not be noticed much later than it happens. */
const UNREADY_PACE = { growth: 1.25, longestMs: 15_000 };
/** Each pass starts a program or two on every member, which is most of what an idle agent then does. */
const READY_PACE = { growth: 2, longestMs: 30_000 };

export function nextRestMs(lastMs: number, isReady: boolean): number {
  const { growth, longestMs } = isReady ? READY_PACE : UNREADY_PACE;
  return Math.min(growth * lastMs, longestMs);
}

/** Runs the passes of one cluster, never two at once. */
class Loop {
  private isRequested = false;
  private isWoken = true;
  private rest = new AbortController();
  private nextPass = new AbortController();

  constructor(
    private readonly deps: ClusterDeps,
    readonly work: Reconciliation,
    private readonly changed: (id: number) => void,
  ) {}

  wake(): void {
    this.isWoken = true;
    if (!this.rest.signal.aborted) this.rest.abort();
  }

  /** Aborts once a pass that starts after this call has ended. */
  passed(isRequested: boolean): AbortSignal {
    this.isRequested ||= isRequested;
    this.wake();
    return this.nextPass.signal;
  }

  async run(signal: AbortSignal): Promise<void> {
    const { store, clock, log } = this.deps;
    const { work } = this;
    let restMs = FIRST_REST_MS;
    let shown = "";
    let lastFailure = "";
    while (!signal.aborted && store.get(clusterRecords, work.id)) {
      const { isRequested, isWoken, nextPass } = this;
      [this.isRequested, this.isWoken] = [false, false];
      [this.rest, this.nextPass] = [new AbortController(), new AbortController()];
      try {
        await work.pass(isRequested, signal);
        lastFailure = "";
      } catch (error) {
        const cause = messageOf(error);
        if (cause !== lastFailure && !signal.aborted)
          log.error("A cluster is held up, and will retry", { cluster: work.id, cause });
        if (!signal.aborted) await work.showFailure(cause);
        lastFailure = cause;
      }
      nextPass.abort();
      const showing = JSON.stringify([work.pools, work.pendingConsents, work.discoverer.latest?.at]);
      if (showing !== shown) this.changed(work.id);
      shown = showing;
      const isReady = isTrue(store.get(clusterRecords, work.id)?.conditions ?? [], "Ready");
      restMs = isWoken ? FIRST_REST_MS : nextRestMs(restMs, isReady);
      await clock.sleep(PAUSE_MS, signal);
      if (!this.rest.signal.aborted) await clock.sleep(restMs, this.rest.signal);
    }
    this.nextPass.abort();
  }
}

/** The leader service that keeps a loop going for each declared cluster, and wakes it for what concerns it. */
export class Reconciler {
  private readonly loops = new Map<number, Loop>();

  constructor(
    private readonly deps: ClusterDeps,
    private readonly changed: (id: number) => void,
  ) {}

  workOf(id: number): Reconciliation | undefined {
    return this.loops.get(id)?.work;
  }

  /** Waits for one more pass, but no longer than `patienceMs`. */
  async pass(id: number, patienceMs: number, isRequested = false): Promise<void> {
    const passed = this.loops.get(id)?.passed(isRequested);
    if (passed) await this.deps.clock.sleep(patienceMs, passed);
  }

  async run(signal: AbortSignal): Promise<void> {
    const { store, links } = this.deps;
    const running = new Set<Promise<void>>();
    const start = ({ id }: ClusterRecord): void => {
      if (id === DEFAULT_CLUSTER_ID) return;
      const loop = new Loop(this.deps, new Reconciliation(this.deps, id), this.changed);
      this.loops.set(id, loop);
      // A watcher runs inside a commit's notification, where nothing can be committed.
      const run = Promise.resolve().then(async () => {
        await loop.run(signal);
        this.loops.delete(id);
        running.delete(run);
      });
      running.add(run);
    };
    setMaxListeners(0, signal);
    for (const cluster of store.all(clusterRecords)) start(cluster);
    store.watch(clusterRecords, signal, (after, before, key) => {
      if (after && !before) start(after);
      else this.wake(Number(key));
      if (Number(key) !== DEFAULT_CLUSTER_ID) this.changed(Number(key));
    });
    store.watch(nodeRecords, signal, (after, before) => {
      this.wake(before?.claimed_by);
      this.wake(after?.claimed_by);
      if (!(after && isFree(after)) && !(before && isFree(before))) return;
      for (const loop of this.loops.values()) if (loop.work.isWanting) loop.wake();
    });
    const wakeClusterOf = ({ nodeId }: { nodeId: number }): void =>
      this.wake(store.get(nodeRecords, nodeId)?.claimed_by);
    this.deps.jobs.onTargetEnd(signal, wakeClusterOf);
    links.subscribe({ connected: wakeClusterOf, disconnected: () => {}, result: () => {} }, signal);
    await aborted(signal);
    for (const loop of this.loops.values()) loop.wake();
    await Promise.all(running);
  }

  private wake(id: number | null | undefined): void {
    if (id) this.loops.get(id)?.wake();
  }
}
