import { percentOf } from "../../shared/samples.ts";
import type { NodeQuery } from "../api/contract/nodes.ts";
import type { Liveness } from "./liveness.ts";
import { type NodeRecord, statusOf } from "./node-record.ts";

type Key = string | number;
type KeyOf = (node: NodeRecord, liveness: Liveness) => Key | undefined;

const metricsOf = (node: NodeRecord, liveness: Liveness) => liveness.presenceOf(node.id)?.metrics;

const KEYS: Record<NodeQuery["sort"], KeyOf> = {
  id: (node) => node.id,
  // Padded, so that pi-2 comes before pi-10.
  name: (node) => node.name.toLowerCase().replace(/\d+/g, (digits) => digits.padStart(12, "0")),
  status: statusOf,
  last_seen: (node, liveness) => liveness.lastSeenOf(node) ?? "",
  cpu: (node, liveness) => metricsOf(node, liveness)?.cpu_percent,
  temperature: (node, liveness) => metricsOf(node, liveness)?.temperature_celsius,
  memory(node, liveness) {
    const metrics = metricsOf(node, liveness);
    return percentOf(metrics?.memory_used_bytes, metrics?.memory_total_bytes);
  },
  disk(node, liveness) {
    const metrics = metricsOf(node, liveness);
    return percentOf(metrics?.disk_used_bytes, metrics?.disk_total_bytes);
  },
};

/** Nodes without the reading come last in either order, so "hottest first" does not begin with the offline. */
export function inOrder(
  nodes: NodeRecord[],
  { sort, order }: Pick<NodeQuery, "sort" | "order">,
  liveness: Liveness,
): NodeRecord[] {
  const direction = order === "desc" ? -1 : 1;
  const keyed: { node: NodeRecord; key: Key }[] = [];
  const unread: NodeRecord[] = [];
  for (const node of nodes) {
    const key = KEYS[sort](node, liveness);
    if (key === undefined) unread.push(node);
    else keyed.push({ node, key });
  }
  keyed.sort((a, b) => direction * (a.key === b.key ? a.node.id - b.node.id : a.key < b.key ? -1 : 1));
  return keyed.map(({ node }) => node).concat(unread.sort((a, b) => a.id - b.id));
}
