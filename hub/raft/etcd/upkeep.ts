import type { EtcdClient } from "./client.ts";

/** Defragmenting pauses a member, so it waits until there is this much to gain. */
const WORTHWHILE_BYTES = 32 * 1024 ** 2;

/** Keeps etcd from filling up. Call `round` every few minutes, on every member. */
export class Upkeep {
  private earlierRevision = 0;

  constructor(
    private readonly client: EtcdClient,
    private readonly worthwhileBytes = WORTHWHILE_BYTES,
  ) {}

  /** History is kept for one round. A hub that was away for longer copies the records afresh. */
  async round(leads: boolean): Promise<void> {
    const { client, earlierRevision: revision } = this;
    this.earlierRevision = Number((await client.call("maintenance/status", {})).header.revision);
    if (leads && revision > 0) {
      await client.call("kv/compaction", { revision, physical: true }, 60_000).catch((error: Error) => {
        if (!error.message.includes("has been compacted")) throw error;
      });
    }
    const { header, dbSize, dbSizeInUse } = await client.call("maintenance/status", {});
    const unusedBytes = Number(dbSize) - Number(dbSizeInUse);
    const { alarms = [] } = await client.call("maintenance/alarm", { action: "GET" });
    const isFull = alarms.some(({ memberID, alarm }) => memberID === header.member_id && alarm === "NOSPACE");
    if (isFull || unusedBytes > Math.max(this.worthwhileBytes, Number(dbSizeInUse)))
      await client.call("maintenance/defragment", {}, 300_000);
    if (isFull)
      await client.call("maintenance/alarm", {
        action: "DEACTIVATE",
        memberID: header.member_id,
        alarm: "NOSPACE",
      });
  }
}
