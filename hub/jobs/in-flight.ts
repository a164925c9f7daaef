import { type Clock, timestamp } from "../../shared/clock.ts";
import type { Logger } from "../../shared/log.ts";
import type { CommandResult } from "../../shared/protocol/agent-messages.ts";
import type { AgentLink, AgentLinks } from "../gateway/agent-links.ts";
import { isManaged, nodeRecords } from "../nodes/node-record.ts";
import type { Blobs } from "../store/blobs.ts";
import type { Store } from "../store/store.ts";
import type { Dispatch, Ending, JobParams, ResultRecord } from "./job-record.ts";
import { endingOf, needsPull, OutputPuller } from "./output.ts";
import type { Progress } from "./progress.ts";
import { nextStep } from "./rollout.ts";
import { exclusionOf } from "./targets.ts";

// After a restart of the hub or a dropped link, agents need this long to come back.
const RETURN_GRACE_MS = 30_000;
const RETURN_GRACE_PER_NODE_MS = 15;

export interface DispatchDeps {
  store: Store;
  blobs: Blobs;
  links: AgentLinks;
  clock: Clock;
  log: Logger;
}

interface Flight {
  readonly progress: Progress;
  readonly params: JobParams;
  readonly dispatch: Dispatch;
  /** The latest link on which the agent is known to have been given the command, and its cancellation. */
  deliveredOn?: AgentLink;
  cancelledOn?: AgentLink;
  report?: { result: CommandResult; link: AgentLink };
  /** The report with its output fetched, waiting to be committed. */
  ending?: Ending;
}

/** The commands whose dispatch is committed and whose result is not. It sees that each runs at most once. */
export class InFlight {
  /** By node id, then by command id, oldest first. */
  private readonly flights = new Map<number, Map<string, Flight>>();
  private readonly toVisit = new Set<number>();
  private readonly awaySinceMs = new Map<number, number>();
  private readonly expectedBackMs: number;
  private readonly puller: OutputPuller;

  constructor(
    private readonly deps: DispatchDeps,
    private readonly wake: () => void,
  ) {
    const graceMs = RETURN_GRACE_MS + RETURN_GRACE_PER_NODE_MS * deps.store.all(nodeRecords).length;
    this.expectedBackMs = deps.clock.monotonic() + graceMs;
    this.puller = new OutputPuller(deps);
  }

  countOn(nodeId: number): number {
    return this.flights.get(nodeId)?.size ?? 0;
  }

  /** Follows a committed result: a dispatch is sent on the next visit, and an end is acknowledged. */
  committed(progress: Progress, params: JobParams, { node_id, status, dispatch }: ResultRecord): void {
    if (!dispatch) return;
    const { command_id } = dispatch;
    const flights = this.flights.get(node_id) ?? new Map<string, Flight>();
    if (status === "running") {
      this.flights.set(node_id, flights.set(command_id, { progress, params, dispatch }));
      this.revisit(node_id);
      return;
    }
    if (flights.get(command_id)?.report)
      this.deps.links.linkTo(node_id)?.send({ type: "result_ack", command_id });
    flights.delete(command_id);
    if (flights.size === 0) this.flights.delete(node_id);
  }

  reported(link: AgentLink, result: CommandResult): void {
    const { command_id } = result;
    const flight = this.flights.get(link.nodeId)?.get(command_id);
    // Settled already, or never sent to this node. Either way the agent must be able to forget it.
    if (!flight) {
      link.send({ type: "result_ack", command_id });
      return;
    }
    if (flight.ending || flight.report?.link === link) return;
    flight.report = { result, link };
    flight.deliveredOn = link;
    const done = (ending: Ending): void => {
      flight.ending = ending;
      this.revisit(link.nodeId);
    };
    if (needsPull(result)) this.puller.add({ link, jobId: flight.progress.job.id, report: result, done });
    else done(endingOf(result));
  }

  disconnected(nodeId: number): void {
    this.awaySinceMs.set(nodeId, this.deps.clock.monotonic());
  }

  revisit(nodeId: number): void {
    if (!this.flights.has(nodeId)) return;
    this.toVisit.add(nodeId);
    this.wake();
  }

  /** Sends what is due, and returns the results to commit. It returns them again until they are committed. */
  visit(): ResultRecord[] {
    const results: ResultRecord[] = [];
    for (const nodeId of this.toVisit) {
      const before = results.length;
      for (const flight of this.flights.get(nodeId)?.values() ?? []) {
        const ending = flight.ending ?? this.advance(nodeId, flight);
        if (ending) results.push(flight.progress.resultOf(nodeId, ending, timestamp(this.deps.clock)));
      }
      if (results.length === before) this.toVisit.delete(nodeId);
    }
    return results;
  }

  stop(): Promise<void> {
    return this.puller.stop();
  }

  private advance(nodeId: number, flight: Flight): Ending | null {
    const { store, links, clock } = this.deps;
    const { progress, params, dispatch } = flight;
    const { command_id } = dispatch;
    const node = store.get(nodeRecords, nodeId);
    if (!node || !isManaged(node)) return lost(flight, "The node was removed");
    const link = links.linkTo(nodeId);
    if (!link) return this.isGivenUp(nodeId, flight) ? lost(flight, "The node went away") : null;

    if (flight.deliveredOn !== link && !link.heldCommands.includes(command_id)) {
      if (link.bootId !== dispatch.boot_id) return lost(flight, "The node rebooted");
      if (link.journalId !== dispatch.journal_id || flight.report)
        return lost(flight, "The agent lost its journal");
      // The agent has forgotten nothing and does not know the command, so it never started.
      const step = nextStep(progress.job, progress.counts, clock.now());
      const unstarted = "stop" in step ? step.stop : exclusionOf(store, progress.job, nodeId);
      if (unstarted) return { ...unstarted, started_at: undefined };
      link.send({ type: "command", command_id, kind: progress.job.kind, params });
    }
    flight.deliveredOn = link;
    if (progress.job.cancelled_at && flight.cancelledOn !== link) {
      link.send({ type: "cancel", command_id });
      flight.cancelledOn = link;
    }
    return null;
  }

  private isGivenUp(nodeId: number, { progress, params }: Flight): boolean {
    const { clock } = this.deps;
    const awaySinceMs = this.awaySinceMs.get(nodeId) ?? Number.NEGATIVE_INFINITY;
    const expectedBackMs = Math.max(this.expectedBackMs, awaySinceMs + RETURN_GRACE_MS);
    return isOverdue(progress, params, clock.now()) && clock.monotonic() >= expectedBackMs;
  }
}

/** Nothing starts after expiry or cancellation, so one timeout later nothing can still be running. */
export function isOverdue({ job }: Progress, params: JobParams, nowMs: number): boolean {
  const lastStartMs = Math.min(Date.parse(job.expires_at), Date.parse(job.cancelled_at ?? job.expires_at));
  return nowMs >= lastStartMs + params.timeout_s * 1000;
}

/** If only the rest of the output was outstanding, the outcome is known after all. */
function lost({ report }: Flight, cause: string): Ending {
  if (report) return endingOf(report.result);
  return { status: "interrupted", message: `${cause} before it reported, so the outcome is unknown.` };
}
