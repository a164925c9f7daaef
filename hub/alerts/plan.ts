import { OFFLINE } from "../api/contract/alert-words.ts";
import { faultsOf, looksRecovered, type Observation } from "./judge.ts";
import type { Incident } from "./records.ts";

/** Faults that begin this close to an incident's first are part of it. A dead link takes a while to be noticed. */
const TOGETHER_MS = 30_000;
/** Even an alert without a delay waits until no more nodes are joining, but not for long. */
const SETTLE_MS = 2000;
const MAX_SETTLE_MS = 10_000;
/** A warning that comes and goes is one incident. */
const WARNING_CLEAR_MS = 30_000;

/** Monotonic times, by `keyOf`. Losing them only makes delays begin again. */
export interface Timers {
  faultySince: ReadonlyMap<string, number>;
  recoveredSince: ReadonlyMap<string, number>;
}

export const noTimers = (): Timers => ({ faultySince: new Map(), recoveredSince: new Map() });

export interface Situation {
  /** The nodes that can alert. One that is left out has left its incidents. */
  nodes: ReadonlyMap<number, Observation>;
  open: readonly Incident[];
  timers: Timers;
  monotonicMs: number;
  wallMs: number;
}

export type Step =
  | { action: "fire"; code: string; message: string; nodeIds: number[]; startedAtMs: number }
  | { action: "amend"; id: number; joining: number[]; affectedIds: number[] }
  | { action: "resolve"; id: number };

/** A fault that is in no incident yet. Its times are wall times. */
interface Fault {
  nodeId: number;
  message: string;
  sinceMs: number;
  dueMs: number;
}

const keyOf = (nodeId: number, code: string): string => `${nodeId} ${code}`;

/** Decides what becomes of incidents. No steps means that nothing has to be written. */
export function plan(situation: Situation): { steps: Step[]; timers: Timers } {
  const { faults, faultySince } = newFaults(situation);
  const recoveredSince = new Map<string, number>();
  const steps: Step[] = [];
  for (const incident of situation.open) {
    const { id, code, affected_ids } = incident;
    const staying = affected_ids.filter((nodeId) => !hasLeft(situation, nodeId, code, recoveredSince));
    if (staying.length === 0) {
      steps.push({ action: "resolve", id });
      continue;
    }
    const startedAtMs = Date.parse(incident.started_at);
    const joins = ({ sinceMs, dueMs }: Fault): boolean =>
      dueMs <= situation.wallMs && Math.abs(sinceMs - startedAtMs) <= TOGETHER_MS;
    const joining = takeFrom(faults.get(code) ?? new Set<Fault>(), joins).map(({ nodeId }) => nodeId);
    if (joining.length > 0 || staying.length < affected_ids.length)
      steps.push({ action: "amend", id, joining, affectedIds: [...staying, ...joining] });
  }
  for (const [code, ofCode] of faults) {
    const step = firing(code, ofCode, situation.wallMs);
    if (step) steps.push(step);
  }
  return { steps, timers: { faultySince, recoveredSince } };
}

function newFaults({ nodes, open, timers, monotonicMs, wallMs }: Situation): {
  faults: Map<string, Set<Fault>>;
  faultySince: Map<string, number>;
} {
  const known = new Set(open.flatMap(({ code, affected_ids }) => affected_ids.map((id) => keyOf(id, code))));
  const faults = new Map<string, Set<Fault>>();
  const faultySince = new Map<string, number>();
  for (const [nodeId, node] of nodes) {
    if (node.excused) continue;
    for (const [code, message] of faultsOf(node)) {
      const key = keyOf(nodeId, code);
      if (known.has(key)) continue;
      const since = timers.faultySince.get(key) ?? monotonicMs;
      faultySince.set(key, since);
      const sinceMs = wallMs - (monotonicMs - since);
      const fault = { nodeId, message, sinceMs, dueMs: sinceMs + node.settings(code).delayMs };
      faults.set(code, (faults.get(code) ?? new Set<Fault>()).add(fault));
    }
  }
  return { faults, faultySince };
}

function hasLeft(
  { nodes, timers, monotonicMs }: Situation,
  nodeId: number,
  code: string,
  recoveredSince: Map<string, number>,
): boolean {
  const node = nodes.get(nodeId);
  if (!node?.settings(code).enabled) return true;
  if (!looksRecovered(node, code)) return false;
  const key = keyOf(nodeId, code);
  const since = timers.recoveredSince.get(key) ?? monotonicMs;
  recoveredSince.set(key, since);
  return code === OFFLINE || monotonicMs - since >= WARNING_CLEAR_MS;
}

/** The oldest fault that is due, with those that began around it and are due soon. Others wait a round. */
function firing(code: string, faults: ReadonlySet<Fault>, nowMs: number): Step | null {
  let first: Fault | undefined;
  for (const fault of faults)
    if (fault.dueMs <= nowMs && (!first || fault.sinceMs < first.sinceMs)) first = fault;
  if (!first) return null;
  const { sinceMs: startedAtMs, message } = first;
  const others = [...faults].filter(
    (fault) =>
      fault !== first &&
      Math.abs(fault.sinceMs - startedAtMs) <= TOGETHER_MS &&
      fault.dueMs <= nowMs + TOGETHER_MS,
  );
  const group = [first, ...others];
  const isGrowing = group.some(({ sinceMs }) => nowMs - sinceMs < SETTLE_MS);
  if (isGrowing && nowMs - first.dueMs < MAX_SETTLE_MS) return null;
  return { action: "fire", code, message, nodeIds: group.map(({ nodeId }) => nodeId), startedAtMs };
}

function takeFrom<T>(items: Set<T>, isWanted: (item: T) => boolean): T[] {
  const taken = [...items].filter(isWanted);
  for (const item of taken) items.delete(item);
  return taken;
}
