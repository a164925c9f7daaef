import { printable } from "../../shared/text.ts";
import { OFFLINE } from "../api/contract/alert-words.ts";
import type { Alert } from "../api/contract/alerts.ts";

const NAMES_LISTED = 50;

export function summaryOf(code: string, names: readonly string[]): string {
  const who = names.length === 1 ? names[0] : `${names.length} nodes`;
  return code === OFFLINE ? `${who} went offline` : `${code.replaceAll("_", " ")} on ${who}`;
}

export const titleOf = ({ state, summary }: Alert): string =>
  `${state === "firing" ? "Alert" : "Resolved"}: ${summary}`;

/** Plain text, in which nothing that an agent said can begin a line of its own. */
export function bodyOf({ state, message, nodes, started_at, resolved_at }: Alert): string {
  const unlisted = nodes.length - NAMES_LISTED;
  const names = nodes.slice(0, NAMES_LISTED).join(", ") + (unlisted > 0 ? ` and ${unlisted} more` : "");
  return [
    state === "firing" && message,
    `Since: ${started_at}`,
    resolved_at && `Until: ${resolved_at}`,
    names && `Nodes: ${names}`,
  ]
    .flatMap((line) => (line ? printable(line) : []))
    .join("\n");
}

export const testAlert = (now: string): Alert => ({
  id: 0,
  state: "firing",
  code: "test",
  summary: "a test from Pi Fleet",
  message: "This notifier works. Nothing is wrong.",
  nodes: [],
  node_ids: [],
  affected_count: 0,
  started_at: now,
  fired_at: now,
  resolved_at: null,
});
