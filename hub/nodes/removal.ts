import type { Collection } from "../store/collection.ts";
import type { Transaction } from "../store/transaction.ts";
import { type NodeRecord, nodeRecords } from "./node-record.ts";

export interface RevokedKey {
  node_name: string;
  revoked_at: string;
}

/** By public key. Without it, a removed Pi that still holds its join token would walk straight back in. */
export const revokedKeys: Collection<RevokedKey> = { name: "revoked_keys", kept: "disk" };

export function removeNode(tx: Transaction, node: NodeRecord, now: string): void {
  tx.delete(nodeRecords, node.id);
  if (node.public_key) tx.put(revokedKeys, node.public_key, { node_name: node.name, revoked_at: now });
}
