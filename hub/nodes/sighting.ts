import type { DiscoveryMethod, NodeType } from "../../shared/vocabulary.ts";

/** One method's word that a Pi is at an address. Every field is a hint, and anyone can forge it. */
export interface Sighting {
  method: DiscoveryMethod;
  ip_address: string;
  /** As `normalMac` gives them. Several mean that one machine has them all. */
  mac_addresses: readonly string[];
  /** Names a new node, and never identifies one: cards are cloned. */
  hostname?: string | null;
  /** `generic` if left out. */
  node_type?: NodeType;
  node_id?: string | null;
  serial_number?: string | null;
  /** Of the controller or the agent. */
  version?: string;
  architecture?: string;
  model?: string;
  agent_port?: number;
}
