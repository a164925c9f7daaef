import { hubUrlOf } from "../../shared/hub-url.ts";
import type { NodeWarning } from "../../shared/protocol/agent-messages.ts";
import { NODE_STATUSES, NODE_TYPES } from "../../shared/vocabulary.ts";
import type { NodeHealth } from "../api/contract/health.ts";
import { MAX_COUNTED_NAMES, type Node, type NodeCounts, type NodeQuery } from "../api/contract/nodes.ts";
import type { Store } from "../store/store.ts";
import type { Vitals } from "./gauges.ts";
import type { Liveness } from "./liveness.ts";
import { inOrder } from "./node-order.ts";
import {
  awaitsApproval,
  clusterIdOf,
  columnsOf,
  type NodeRecord,
  nodeNamed,
  nodeRecords,
  type ProvisioningState,
  statusOf,
} from "./node-record.ts";
import { checksFrom, type Thresholds, warningsFrom } from "./warnings.ts";

const DEFAULT_THRESHOLDS: Thresholds = () => ({ threshold: null });

type NodeSelection = Omit<NodeQuery, "limit" | "offset">;

interface NodeViewsDeps {
  store: Store;
  liveness: Liveness;
  localId: number;
  /** From the alert rules, so that a node shows a warning just when it would raise the alert. */
  thresholdsFor?(tags: readonly string[]): Thresholds;
}

/** Nodes as callers see them: the stored record, joined with what is live. */
export class NodeViews {
  constructor(private readonly deps: NodeViewsDeps) {}

  readonly view = (node: NodeRecord): Node => {
    const { liveness, localId } = this.deps;
    const { node_id, remote_address, agent_version, approved, approval_reason, key_fingerprint } = node;
    const { maintenance, heartbeat_interval_s, tags, hardware, inventory } = node;
    return {
      ...columnsOf(liveness.current(node)),
      node_id,
      remote_address,
      agent_version,
      approved,
      approval_reason,
      key_fingerprint,
      maintenance,
      heartbeat_interval_s,
      tags,
      hardware,
      inventory,
      last_seen: liveness.lastSeenOf(node),
      stale: liveness.sighted.isStale(node),
      connected: liveness.isConnected(node.id),
      is_local: node.id === localId,
      cluster_id: clusterIdOf(node),
      metrics: liveness.presenceOf(node.id)?.metrics ?? null,
      warnings: this.warningsOf(node),
      turned_off: node.turned_off ?? [],
      provisioning: node.provisioning ? withoutToken(node.provisioning) : null,
      ssh_fingerprint: node.ssh_host_key?.fingerprint ?? null,
      own_hub_url: node.own_hub ? hubUrlOf(node.ip_address, node.own_hub.port) : null,
    };
  };

  select(query: NodeSelection): NodeRecord[] {
    const { store, liveness } = this.deps;
    const stored =
      query.name === undefined ? store.all(nodeRecords) : [nodeNamed(store, query.name) ?? []].flat();
    const candidates = stored.map((node) => liveness.current(node));
    const matches = filterOf(query, (node) => this.warningsOf(node));
    return inOrder(candidates.filter(matches), query, liveness);
  }

  counts(): NodeCounts {
    const { store, liveness } = this.deps;
    const nodes = store.all(nodeRecords).map((node) => liveness.current(node));
    const warnings = nodes.map((node) => this.warningsOf(node)).filter(({ length }) => length > 0);
    return {
      total: nodes.length,
      awaiting_approval: nodes.filter(awaitsApproval).length,
      with_warnings: warnings.length,
      by_warning: commonest(warnings.flatMap((ofNode) => [...new Set(ofNode.map(({ code }) => code))])),
      by_tag: commonest(nodes.flatMap((node) => node.tags)),
      by_status: tally(NODE_STATUSES, nodes.map(statusOf)),
      by_type: tally(
        NODE_TYPES,
        nodes.map((node) => node.node_type),
      ),
    };
  }

  /** The agent's own, and those that only the hub can see. */
  warningsOf(node: NodeRecord, thresholds?: Thresholds): NodeWarning[] {
    return this.warningsAt(node, this.deps.liveness.vitalsOf(node.id), thresholds);
  }

  warningsAt(node: NodeRecord, vitals: Vitals | null, thresholds?: Thresholds): NodeWarning[] {
    if (!vitals) return node.warnings;
    return warningsFrom(
      node.warnings,
      vitals,
      thresholds ?? this.deps.thresholdsFor?.(node.tags) ?? DEFAULT_THRESHOLDS,
    );
  }

  healthOf(node: NodeRecord): NodeHealth {
    const { liveness } = this.deps;
    const vitals = liveness.vitalsOf(node.id);
    return {
      checks: checksFrom(this.warningsAt(node, vitals), vitals),
      readings: vitals?.health ?? null,
      sensors: liveness.presenceOf(node.id)?.sensors ?? null,
    };
  }
}

const withoutToken = ({ join_token_id: _, ...state }: ProvisioningState): Node["provisioning"] => state;

type NodeTest = (node: NodeRecord) => boolean;

function filterOf(query: NodeSelection, warningsOf: (node: NodeRecord) => NodeWarning[]): NodeTest {
  const status = query.status === "active" ? "ready" : query.status;
  const tags = [query.tag ?? []].flat();
  const text = query.q?.trim().toLowerCase();
  const fits = <T>(wanted: T | undefined, actual: T): boolean => wanted === undefined || wanted === actual;
  return (node) =>
    fits(query.node_type, node.node_type) &&
    fits(query.discovery_method, node.discovery_method) &&
    fits(status, statusOf(node)) &&
    fits(query.role, node.role) &&
    fits(query.cluster_id, clusterIdOf(node)) &&
    fits(query.awaiting_approval, awaitsApproval(node)) &&
    (query.has_warnings === undefined || query.has_warnings === warningsOf(node).length > 0) &&
    (query.warning === undefined || warningsOf(node).some(({ code }) => code === query.warning)) &&
    tags.every((tag) => node.tags.includes(tag)) &&
    (!text || searchable(node).some((field) => field?.toLowerCase().includes(text)));
}

function searchable(node: NodeRecord): (string | null)[] {
  return [
    node.name,
    node.ip_address,
    node.model,
    node.serial_number,
    node.node_id,
    ...node.mac_addresses,
    ...node.tags,
  ];
}

function tally<Value extends string>(known: readonly Value[], values: Value[]): Record<Value, number> {
  const counts = Object.fromEntries(known.map((value) => [value, 0])) as Record<Value, number>;
  for (const value of values) counts[value]++;
  return counts;
}

function commonest(names: string[]): NodeCounts["by_tag"] {
  const counts = new Map<string, number>();
  for (const name of names) counts.set(name, (counts.get(name) ?? 0) + 1);
  return [...counts]
    .sort(([a, ofA], [b, ofB]) => ofB - ofA || (a < b ? -1 : 1))
    .slice(0, MAX_COUNTED_NAMES)
    .map(([name, count]) => ({ name, count }));
}
