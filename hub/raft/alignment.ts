import type { EtcdClient } from "./etcd/client.ts";

export const LOOK_EVERY_MS = 2000;
/**
 * A dead hub counts as healthy for some 4.5 s after etcd's own election. A transfer to it makes etcd drop all
 * proposals for a second, and if the end of its lease is among them, the failover waits 7 s for another try.
 */
const LOOKS_BEFORE_TRANSFER = 4;
/** A transfer that fails never answers, and a handover waits for it. */
const TRANSFER_WITHIN_MS = 400;

interface AlignmentDeps {
  client: Pick<EtcdClient, "call">;
  /** Undefined unless that hub is a healthy member. */
  etcdIdOf(nodeId: string): string | undefined;
}

/** Moves etcd's own leadership to the leading hub, so that a follower's death never interrupts a commit. */
export class Alignment {
  private seen: { target: string | null; looks: number } = { target: null, looks: 0 };

  constructor(private readonly deps: AlignmentDeps) {}

  /** Call it regularly, with the leading hub's `node_id`. */
  async look(leader: string | null): Promise<void> {
    const before = this.seen;
    this.seen = { target: null, looks: 0 };
    const target = await this.targetFor(leader);
    const looks = target === before.target ? before.looks + 1 : 1;
    if (target && looks >= LOOKS_BEFORE_TRANSFER) await this.transferTo(target);
    else this.seen = { target, looks };
  }

  /** At once, for a handover. */
  async moveTo(successor: string): Promise<void> {
    const target = await this.targetFor(successor);
    if (target) await this.transferTo(target);
  }

  /** Null unless this machine's etcd has the leadership to give, and that hub is another. */
  private async targetFor(nodeId: string | null): Promise<string | null> {
    const target = nodeId && this.deps.etcdIdOf(nodeId);
    if (!target) return null;
    const { header, leader } = await this.deps.client.call("maintenance/status", {});
    return leader === header.member_id && leader !== target ? target : null;
  }

  private async transferTo(targetID: string): Promise<void> {
    await this.deps.client.call("maintenance/transfer-leadership", { targetID }, TRANSFER_WITHIN_MS);
  }
}
