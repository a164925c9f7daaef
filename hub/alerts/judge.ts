import type { Metrics, NodeWarning } from "../../shared/protocol/agent-messages.ts";
import { OFFLINE } from "../api/contract/alert-words.ts";
import { SINCE_BOOT } from "../nodes/warnings.ts";
import type { Settings } from "./rules.ts";

const OFFLINE_MESSAGE = "The agent is not connected to the hub. Check the power and the network.";

/** What is known of one approved node, at one moment. */
export interface Observation {
  connected: boolean;
  /** Null until the link's first heartbeat. */
  metrics: Metrics | null;
  warnings: readonly NodeWarning[];
  /** It may be away: the hub has just started, it was told to go down, or these are its off-hours. */
  excused: boolean;
  settings: Settings;
}

/** What is wrong with a node, as messages by code. */
export function faultsOf({ connected, metrics, warnings, settings }: Observation): Map<string, string> {
  const faults = new Map<string, string>();
  if (!connected) faults.set(OFFLINE, OFFLINE_MESSAGE);
  else if (metrics) for (const { code, message } of warnings) if (code !== OFFLINE) faults.set(code, message);
  for (const code of faults.keys()) if (!settings(code).enabled) faults.delete(code);
  return faults;
}

/** Silence is no recovery: the warning of a node that cannot be heard still stands. */
export function looksRecovered(node: Observation, code: string): boolean {
  if (code === OFFLINE) return node.connected;
  // A warning of what is so now takes the place of the one for the whole boot.
  if (node.warnings.some((warning) => warning.code + SINCE_BOOT === code)) return false;
  return node.connected && node.metrics !== null && !faultsOf(node).has(code);
}
