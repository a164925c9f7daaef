import type { Transaction } from "../store/transaction.ts";
import { type NodeRecord, nodeRecords } from "./node-record.ts";
import { revokeKey } from "./removal.ts";

/**
 * The node that a join token was made for, cleared for the key that brings it. The hub handed that token
 * over SSH on an admin's word, so it outranks every hint, and the key of a card that was since reflashed.
 */
export function takeIntendedNode(
  tx: Transaction,
  tokenId: number,
  waiting: NodeRecord | undefined,
  now: string,
): NodeRecord | undefined {
  const [node] = tx.find(nodeRecords, "join_token", String(tokenId));
  if (!node || node.id === waiting?.id) return node;
  if (waiting) tx.delete(nodeRecords, waiting.id);
  if (node.approved) revokeKey(tx, node, now);
  return node;
}
