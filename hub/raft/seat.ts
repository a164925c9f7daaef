import { setMaxListeners } from "node:events";
import { type Clock, every } from "../../shared/clock.ts";
import { messageOf } from "../../shared/errors.ts";
import type { Logger } from "../../shared/log.ts";
import { Refusal } from "../errors.ts";
import { hubMembers } from "../nodes/hub-members.ts";
import type { Change } from "../store/collection.ts";
import type { Storage } from "../store/storage.ts";
import { MAX_GROUP_BYTES, MAX_GROUP_RECORDS } from "../store/store.ts";
import { Alignment, LOOK_EVERY_MS } from "./alignment.ts";
import type { Changes } from "./changes.ts";
import { Election } from "./election.ts";
import { EtcdClient } from "./etcd/client.ts";
import { operationsOf } from "./etcd/keys.ts";
import { EtcdProcess } from "./etcd/process.ts";
import { Upkeep } from "./etcd/upkeep.ts";
import { EtcdLog } from "./etcd-log.ts";
import type { Membership } from "./membership.ts";
import { Mirror } from "./mirror.ts";

const START_WITHIN_MS = 30_000;
const UPKEEP_EVERY_MS = 5 * 60_000;

export interface SeatDeps {
  /** For etcd's files. */
  dir: string;
  listensEverywhere: boolean;
  storage: Storage;
  changes: Changes;
  onRemoved(): void;
  clock: Clock;
  log: Logger;
}

/** One hub's place in a cluster: its etcd, its copy of the records, and its part in elections. */
export class Seat {
  readonly client = new EtcdClient();
  readonly alignment = new Alignment({ client: this.client, etcdIdOf: (id) => this.etcdIdOfHealthy(id) });
  readonly etcd: EtcdProcess;
  readonly mirror: Mirror;
  readonly election: Election;
  readonly log: EtcdLog;
  private readonly etcdLife = new AbortController();
  private readonly partLife = new AbortController();
  private etcdRun: Promise<unknown> = Promise.resolve();
  private partRun: Promise<unknown> = Promise.resolve();

  constructor(
    public membership: Membership,
    private readonly deps: SeatDeps,
  ) {
    const shared = { ...deps, client: this.client };
    this.etcd = new EtcdProcess({ ...shared, membership: () => this.membership });
    this.mirror = new Mirror(shared);
    this.election = new Election({ ...shared, nodeId: membership.node_id, mirror: this.mirror });
    this.log = new EtcdLog({ ...shared, mirror: this.mirror, election: this.election });
    setMaxListeners(0, this.partLife.signal);
  }

  /** Aborts when the seat is given up. */
  get signal(): AbortSignal {
    return this.partLife.signal;
  }

  startEtcd(): void {
    this.etcdRun = this.etcd.run(this.etcdLife.signal);
  }

  /** Resolves once the newly started etcd answers, with its member id. */
  async etcdAnswers(): Promise<string> {
    const { clock } = this.deps;
    const { signal } = this.etcdLife;
    const deadline = clock.monotonic() + START_WITHIN_MS;
    while (!this.etcd.fault && !signal.aborted && clock.monotonic() < deadline) {
      const status = await this.client.call("maintenance/status", {}, 1000).catch(() => null);
      if (status?.leader) return status.header.member_id;
      await clock.sleep(50, signal);
    }
    const { address, raft_port } = this.membership;
    throw new Refusal(
      "unprocessable",
      `etcd did not start on ${address} (${this.etcd.fault ?? "it gave no answer"}). It must be version 3.4 or 3.5, and the hubs must reach each other's Raft ports, here ${raft_port}.`,
    );
  }

  /** Copies the replica into a new etcd. Nothing may commit meanwhile. */
  async seed(): Promise<void> {
    const { replica, local } = this.deps.storage;
    let batch: Change[] = [];
    let bytes = 0;
    const flush = async (): Promise<string> => {
      const { header } = await this.client.call(
        "kv/txn",
        { compare: [], success: operationsOf(batch) },
        60_000,
      );
      batch = [];
      bytes = 0;
      return header.revision;
    };
    for (const record of replica.everyRecord()) {
      if (batch.length >= MAX_GROUP_RECORDS || bytes >= MAX_GROUP_BYTES) await flush();
      batch.push(record);
      bytes += Buffer.byteLength(JSON.stringify(record));
    }
    local.set("raft_revision", await flush());
  }

  /** Follows the records and stands for election. The replica must be the cluster's by now. */
  takePart(): void {
    const { clock, log } = this.deps;
    const { signal } = this.partLife;
    const upkeep = new Upkeep(this.client);
    const failed = (error: unknown): void => log.debug("etcd's upkeep failed", { error: messageOf(error) });
    // Not awaited at the end: etcd's own end cuts them short.
    void every(clock, LOOK_EVERY_MS, signal, () => this.alignment.look(this.election.leader).catch(failed));
    void every(clock, UPKEEP_EVERY_MS, signal, () => upkeep.round(this.log.isOpen).catch(failed));
    this.partRun = Promise.all([this.mirror.run(signal), this.election.run(signal)]);
  }

  private etcdIdOfHealthy(nodeId: string): string | undefined {
    const [member] = this.deps.storage.store.find(hubMembers, "node_id", nodeId);
    return this.election.isHealthy(nodeId) ? member?.etcd_id : undefined;
  }

  stopTakingPart(): void {
    this.partLife.abort();
  }

  /** Gives up the lease first, so that another hub can lead at once. */
  async stop(): Promise<void> {
    this.stopTakingPart();
    await this.partRun;
    this.etcdLife.abort();
    await this.etcdRun;
  }
}
