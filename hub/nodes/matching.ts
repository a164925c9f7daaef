import type { Reader } from "../store/collection.ts";
import { type NodeRecord, nodeRecords } from "./node-record.ts";

/** What is known of a machine. Its host name is no clue, because cards are cloned. */
export interface Clues {
  node_id?: string | null;
  serial_number?: string | null;
  mac_addresses: readonly string[];
  ip_address: string;
}

/** Whether anything but an address tells the machine from others. */
export const isIdentified = ({ node_id, serial_number, mac_addresses }: Clues): boolean =>
  Boolean(node_id || serial_number || mac_addresses.length > 0);

/** No agent has proved to be it, and it is no hub of this fleet. Only such a node follows hints. */
export const isKeyless = (node: NodeRecord): boolean => !node.public_key && !node.approved;

/** A person has named it or is setting it up, so no hint may make it vanish. */
export const isCaredFor = (node: NodeRecord): boolean =>
  node.reported_name === null || node.status === "provisioning" || Boolean(node.own_hub);

/** The nodes that may be this machine, by the strongest clue first. Anyone can claim a clue. */
export function matchingNodes(reader: Reader, clues: Clues): NodeRecord[] {
  const { node_id, serial_number = null, mac_addresses, ip_address } = clues;
  const found = [
    ...(node_id ? reader.find(nodeRecords, "node_id", node_id) : []),
    ...(node_id ? reader.find(nodeRecords, "other_node_id", node_id) : []),
    ...(serial_number ? reader.find(nodeRecords, "serial", serial_number) : []),
    ...mac_addresses.flatMap((mac) => reader.find(nodeRecords, "mac", mac)),
    ...reader.find(nodeRecords, "keyless_ip", ip_address).filter((node) => !isIdentified(node)),
  ];
  return [...new Set(found)].filter((node) => !isOtherBoard(node, serial_number));
}

/** Of several keyless nodes that are one machine, the one that stays: what people know, else the oldest. */
export function survivorOf(nodes: readonly NodeRecord[]): NodeRecord | undefined {
  const rank = (node: NodeRecord): number => (node.status === "provisioning" ? 0 : isCaredFor(node) ? 1 : 2);
  return [...nodes].sort((a, b) => rank(a) - rank(b) || a.id - b.id)[0];
}

export const isOtherBoard = (node: NodeRecord, serial: string | null): boolean =>
  node.serial_number !== null && serial !== null && node.serial_number !== serial;
