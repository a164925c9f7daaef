import type { Reader } from "../store/collection.ts";
import { type NodeRecord, nodeRecords } from "./node-record.ts";

/** What is known of a machine. Its host name is no clue, because cards are cloned. */
export interface Clues {
  node_id: string | null;
  serial_number: string | null;
  mac_addresses: readonly string[];
  ip_address: string;
}

/** The nodes that may be this machine, by the strongest clue first. Anyone can claim a clue. */
export function matchingNodes(reader: Reader, clues: Clues): NodeRecord[] {
  const found = [
    ...(clues.node_id ? reader.find(nodeRecords, "node_id", clues.node_id) : []),
    ...(clues.serial_number ? reader.find(nodeRecords, "serial", clues.serial_number) : []),
    ...clues.mac_addresses.flatMap((mac) => reader.find(nodeRecords, "mac", mac)),
    ...reader.find(nodeRecords, "ip", clues.ip_address),
  ];
  return [...new Set(found)].filter((node) => !isOtherBoard(node, clues.serial_number));
}

export const isOtherBoard = (node: NodeRecord, serial: string | null): boolean =>
  node.serial_number !== null && serial !== null && node.serial_number !== serial;
