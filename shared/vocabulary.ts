export const NODE_TYPES = ["controller", "agent", "generic", "unknown"] as const;
export const DISCOVERY_METHODS = ["mdns", "dhcp", "network_scan", "manual", "raft_cluster", "api"] as const;
export const NODE_STATUSES = [
  "discovered",
  "provisioning",
  "ready",
  "not_ready",
  "maintenance",
  "failed",
  "unknown",
] as const;
export const NODE_ROLES = ["master", "worker"] as const;
export const NODE_SORTS = [
  "id",
  "name",
  "status",
  "last_seen",
  "cpu",
  "memory",
  "temperature",
  "disk",
] as const;

export type NodeType = (typeof NODE_TYPES)[number];
export type DiscoveryMethod = (typeof DISCOVERY_METHODS)[number];
export type NodeStatus = (typeof NODE_STATUSES)[number];
export type NodeRole = (typeof NODE_ROLES)[number];

export const MAX_NAME_LENGTH = 63;
export const NODE_ID_PATTERN = /^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$/;
export const CLUSTER_NAME = /^(?!\d+$)[a-zA-Z0-9][\w.-]{0,62}$/;
export const MAC_PATTERN = /^[0-9a-f]{2}(:[0-9a-f]{2}){5}$/;

/** A card may lie in a drawer for months before its first boot. */
export const CARD_TOKEN_LIFETIME_S = 365 * 24 * 3600;

export const DEFAULT_HUB_PORT = 8080;
export const DEFAULT_AGENT_PORT = 9091;

/** Between a node and its hub, before it is worth a warning. */
export const MAX_CLOCK_SKEW_MS = 60_000;
