/** As in syslog, the gravest first. The index is the journal's PRIORITY. */
export const LOG_PRIORITIES = [
  "emerg",
  "alert",
  "crit",
  "err",
  "warning",
  "notice",
  "info",
  "debug",
] as const;
export const LOG_BOOTS = ["current", "previous"] as const;

/** `sshd[412]`. */
export function sourceOf(entry: {
  identifier: string | null;
  unit: string | null;
  pid: number | null;
}): string {
  return (entry.identifier ?? entry.unit ?? "unknown") + (entry.pid === null ? "" : `[${entry.pid}]`);
}
