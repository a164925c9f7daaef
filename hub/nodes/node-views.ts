import { hubUrlOf } from "../../shared/hub-url.ts";
import type { NodeWarning } from "../../shared/protocol/agent-messages.ts";
import { NODE_STATUSES, NODE_TYPES } from "../../shared/vocabulary.ts";
import type { NodeHealth } from "../api/contract/health.ts";
import type { Node, NodeCounts, NodeQuery } from "../api/contract/nodes.ts";
import type { Store } from "../store/store.ts";
import type { Vitals } from "./gauges.ts";
import type { Liveness } from "./liveness.ts";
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
    const hasWarnings = (node: NodeRecord): boolean => this.warningsOf(node).length > 0;
    const selected = this.sorted(candidates.filter(filterOf(query, hasWarnings)), query.sort);
    return query.order === "desc" ? selected.reverse() : selected;
  }

  counts(): NodeCounts {
    const { store, liveness } = this.deps;
    const nodes = store.all(nodeRecords).map((node) => liveness.current(node));
    return {
      total: nodes.length,
      awaiting_approval: nodes.filter(awaitsApproval).length,
      with_warnings: nodes.filter((node) => this.warningsOf(node).length > 0).length,
      by_status: tally(NODE_STATUSES, nodes.map(statusOf)),
      by_type: tally(
        NODE_TYPES,
        nodes.map((node) => node.node_type),
      ),
    };
  }

  private sorted(nodes: NodeRecord[], sort: NodeQuery["sort"]): NodeRecord[] {
    if (sort === "id") return nodes.sort((a, b) => a.id - b.id);
    const keyOf = {
      // Padded, so that pi-2 comes before pi-10.
      name: (node: NodeRecord) =>
        node.name.toLowerCase().replace(/\d+/g, (digits) => digits.padStart(12, "0")),
      status: statusOf,
      last_seen: (node: NodeRecord) => this.deps.liveness.lastSeenOf(node) ?? "",
    }[sort];
    return nodes
      .map((node) => ({ node, key: keyOf(node) }))
      .sort((a, b) => (a.key === b.key ? a.node.id - b.node.id : a.key < b.key ? -1 : 1))
      .map(({ node }) => node);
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

function filterOf(query: NodeSelection, hasWarnings: NodeTest): NodeTest {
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
    (query.has_warnings === undefined || query.has_warnings === hasWarnings(node)) &&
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
