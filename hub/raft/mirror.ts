import type { Clock } from "../../shared/clock.ts";
import { messageOf } from "../../shared/errors.ts";
import type { Logger } from "../../shared/log.ts";
import type { Change } from "../store/collection.ts";
import type { Storage } from "../store/storage.ts";
import type { Changes } from "./changes.ts";
import type { EtcdClient, KeyValue } from "./etcd/client.ts";
import { CONTROL_PREFIX, changeOf, DATA_PREFIX, decode, EVERY_KEY, encode, under } from "./etcd/keys.ts";

const RETRY_MS = 200;
const RETRY_APPLYING_MS = 5000;
const PAGE_RECORDS = 500;
const PAGE_WITHIN_MS = 60_000;

export interface ControlValue {
  value: string;
  revision: number;
  lease: string | undefined;
}

export interface Snapshot {
  revision: number;
  records: Change[];
}

/** Every record as of one moment, from this machine's etcd. It needs no quorum. */
export async function takeSnapshot(client: EtcdClient): Promise<Snapshot> {
  const snapshot: Snapshot = { revision: 0, records: [] };
  const page = { ...under(DATA_PREFIX), limit: PAGE_RECORDS, serializable: true };
  for (;;) {
    const { revision } = snapshot;
    const { header, kvs = [], more } = await client.call("kv/range", { ...page, revision }, PAGE_WITHIN_MS);
    snapshot.revision ||= Number(header.revision);
    snapshot.records.push(...kvs.map(changeOf));
    if (!more) return snapshot;
    page.key = encode(`${decode(kvs.at(-1)?.key)}\0`);
  }
}

interface MirrorDeps {
  client: EtcdClient;
  storage: Pick<Storage, "replica" | "local">;
  changes: Changes;
  clock: Clock;
  log: Logger;
}

/**
 * Applies etcd's history to this hub's SQLite, on the leader too. The control keys come in the same stream,
 * so a hub that sees itself elected has every record that its predecessor committed.
 */
export class Mirror {
  /** The replica holds everything up to here. */
  revision = 0;
  /** Why the replica cannot follow: a full disk, or a record of a newer version. */
  fault: string | null = null;
  readonly control = new Map<string, ControlValue>();

  constructor(private readonly deps: MirrorDeps) {}

  async run(signal: AbortSignal): Promise<void> {
    const { storage, clock, log } = this.deps;
    this.revision = Number(storage.local.get("raft_revision") ?? 0);
    while (!signal.aborted) {
      await this.follow(signal).catch((error) =>
        log.debug("Lost etcd's stream", { error: messageOf(error) }),
      );
      await clock.sleep(this.fault ? RETRY_APPLYING_MS : RETRY_MS, signal);
    }
  }

  private async follow(signal: AbortSignal): Promise<void> {
    const { client, storage, changes } = this.deps;
    const { header, kvs = [] } = await client.call("kv/range", {
      ...under(CONTROL_PREFIX),
      serializable: true,
    });
    const controlRevision = Number(header.revision);
    this.control.clear();
    for (const kv of kvs) this.setControl(kv, false);
    changes.notify();
    // From the last one applied, not the next: etcd may drop a deletion at the very revision it compacted to.
    const start = Math.max(1, Math.min(this.revision, controlRevision));
    for await (const { events = [], canceled, compact_revision } of client.watch(EVERY_KEY, start, signal)) {
      if (compact_revision) {
        const { revision, records } = await takeSnapshot(client);
        if (!signal.aborted) this.advance(revision, (note) => storage.replica.replaceAll(records, note));
      }
      if (canceled || compact_revision || signal.aborted) return;
      const data: Change[] = [];
      for (const { type, kv } of events) {
        const isData = decode(kv.key).startsWith(DATA_PREFIX);
        if (Number(kv.mod_revision) <= (isData ? this.revision : controlRevision)) continue;
        if (isData) data.push(changeOf(kv));
        else this.setControl(kv, type === "DELETE");
      }
      const revision = Number(events.at(-1)?.kv.mod_revision ?? 0);
      if (revision > this.revision && !this.advance(revision, (note) => storage.replica.apply(data, note)))
        return;
      changes.notify();
    }
  }

  private advance(revision: number, apply: (noteRevision: () => void) => void): boolean {
    const { storage, changes, log } = this.deps;
    try {
      apply(() => storage.local.set("raft_revision", String(revision)));
      this.revision = revision;
      this.fault = null;
    } catch (error) {
      if (!this.fault) log.error("This hub cannot keep up with the cluster", { cause: messageOf(error) });
      this.fault = messageOf(error);
      changes.notify();
    }
    return this.fault === null;
  }

  private setControl({ key, value, mod_revision, lease }: KeyValue, isDeleted: boolean): void {
    if (isDeleted) this.control.delete(decode(key));
    else this.control.set(decode(key), { value: decode(value), revision: Number(mod_revision), lease });
  }
}
