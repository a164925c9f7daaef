import type { Reader } from "../store/collection.ts";
import type { Liveness } from "./liveness.ts";
import { isManaged, type NodeRecord, nodeRecords } from "./node-record.ts";
import { mergedTags, withMacs } from "./node-writes.ts";

/**
 * The node that this one was before its card was reflashed: an offline agent with the same serial number.
 * Where a third node claims that number too, there is no telling, and the operator must choose.
 */
export function predecessorOf(reader: Reader, liveness: Liveness, node: NodeRecord): NodeRecord | undefined {
  if (!node.serial_number || !node.public_key || node.node_type !== "agent") return undefined;
  const others = reader.find(nodeRecords, "serial", node.serial_number).filter(({ id }) => id !== node.id);
  const [old] = others;
  if (!old || others.length > 1 || old.node_type !== "agent") return undefined;
  return old.id < node.id && isManaged(old) && !liveness.isConnected(old.id) ? old : undefined;
}

/** `node` in the place of `old`, which the transaction has removed. */
export function succeed(reader: Reader, node: NodeRecord, old: NodeRecord): NodeRecord {
  return {
    ...withMacs(reader, node, node.mac_addresses),
    name: old.name,
    // The name stays through a reconnect, whatever the new card calls itself.
    reported_name: old.reported_name === null ? null : node.reported_name,
    tags: mergedTags(old.tags, node.tags),
    role: old.role,
    pin_names: old.pin_names ?? node.pin_names,
    maintenance: old.maintenance,
    heartbeat_interval_s: old.heartbeat_interval_s,
    claimed_by: old.claimed_by ?? node.claimed_by,
    claim: old.claim ? { ...old.claim, on_controller: undefined, step: node.claim?.step } : node.claim,
    former_ids: [...old.former_ids, old.id, ...node.former_ids],
  };
}
