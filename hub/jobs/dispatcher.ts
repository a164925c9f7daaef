import { randomBytes } from "node:crypto";
import { setImmediate as nextTurn } from "node:timers/promises";
import { timestamp } from "../../shared/clock.ts";
import { messageOf } from "../../shared/errors.ts";
import { MAX_COMMANDS_PER_AGENT } from "../../shared/protocol/constants.ts";
import type { AgentLink } from "../gateway/agent-links.ts";
import { isManaged, nodeRecords } from "../nodes/node-record.ts";
import { type DispatchDeps, InFlight, isOverdue } from "./in-flight.ts";
import {
  commitResults,
  type JobParams,
  type JobRecord,
  jobParams,
  jobRecords,
  jobResults,
  type ResultRecord,
} from "./job-record.ts";
import { Progress } from "./progress.ts";
import { nextStep } from "./rollout.ts";
import { exclusionOf } from "./targets.ts";

const TICK_MS = 1000;
const IDLE_TICK_MS = 60_000;
const RETRY_MS = 1000;

/** The two sets are worklists of queued targets, so that a pass looks only at what may have changed. */
interface ActiveJob {
  readonly progress: Progress;
  readonly params: JobParams;
  /** Not yet checked with `exclusionOf`. */
  readonly unscreened: Set<number>;
  /** Not known to be offline or busy. */
  readonly candidates: Set<number>;
}

/**
 * Drives the unfinished jobs, for the length of one `run`. Each pass decides from committed records and
 * commits what it decided. Memory follows the store alone, so after a failed commit the next pass
 * decides the same again.
 */
export class Dispatcher {
  /** Oldest first. */
  private readonly active = new Map<number, ActiveJob>();
  private readonly inFlight: InFlight;
  private rest = new AbortController();
  private nextOverdueCheckMs = 0;

  constructor(private readonly deps: DispatchDeps) {
    this.inFlight = new InFlight(deps, () => this.wake());
  }

  progressOf(jobId: number): Progress | undefined {
    return this.active.get(jobId)?.progress;
  }

  async run(signal: AbortSignal): Promise<void> {
    const { clock, log } = this.deps;
    this.follow(signal);
    let lastFailure: string | null = null;
    while (!signal.aborted) {
      this.rest = new AbortController();
      try {
        await this.pass();
        lastFailure = null;
        await clock.sleep(this.active.size > 0 ? TICK_MS : IDLE_TICK_MS, this.rest.signal);
        // Results that arrive in this turn share the next pass, and its sync.
        await nextTurn();
      } catch (error) {
        const cause = messageOf(error);
        if (cause !== lastFailure && !signal.aborted)
          log.error("Jobs are held up, and will retry", { cause });
        lastFailure = cause;
        await clock.sleep(RETRY_MS, signal);
      }
    }
    await this.inFlight.stop();
  }

  private wake(): void {
    if (!this.rest.signal.aborted) this.rest.abort();
  }

  private follow(signal: AbortSignal): void {
    const { store, links } = this.deps;
    for (const job of store.all(jobRecords)) this.jobCommitted(job);
    store.watch(jobRecords, signal, (job) => job && this.jobCommitted(job));
    store.watch(jobResults, signal, (result) => result && this.resultCommitted(result));
    store.watch(nodeRecords, signal, (after, before) => {
      if (before && !(after && isManaged(after))) this.reconsider(before.id, "unscreened");
    });
    links.subscribe(
      {
        connected: (link) => this.reconsider(link.nodeId, "candidates"),
        disconnected: (link) => this.inFlight.disconnected(link.nodeId),
        result: (link, result) => this.inFlight.reported(link, result),
      },
      signal,
    );
    signal.addEventListener("abort", () => this.wake(), { once: true });
  }

  private jobCommitted(job: JobRecord): void {
    const { store } = this.deps;
    const known = this.active.get(job.id)?.progress;
    if (job.end) this.active.delete(job.id);
    else if (known) {
      known.job = job;
      for (const nodeId of known.running.keys()) this.inFlight.revisit(nodeId);
    } else {
      const params = store.get(jobParams, job.id) as JobParams;
      const progress = Progress.load(store, job);
      const queued = [...progress.queued.keys()];
      this.active.set(job.id, { progress, params, unscreened: new Set(queued), candidates: new Set(queued) });
      for (const result of progress.running.values()) this.inFlight.committed(progress, params, result);
    }
    this.wake();
  }

  private resultCommitted(result: ResultRecord): void {
    const job = this.active.get(result.job_id);
    if (!job) return;
    const wasBusy = this.inFlight.countOn(result.node_id) >= MAX_COMMANDS_PER_AGENT;
    job.progress.apply(result);
    job.unscreened.delete(result.node_id);
    job.candidates.delete(result.node_id);
    this.inFlight.committed(job.progress, job.params, result);
    if (wasBusy) this.reconsider(result.node_id, "candidates");
    this.wake();
  }

  private reconsider(nodeId: number, worklist: "unscreened" | "candidates"): void {
    this.inFlight.revisit(nodeId);
    for (const job of this.active.values()) {
      if (!job.progress.queued.has(nodeId)) continue;
      job[worklist].add(nodeId);
      this.wake();
    }
  }

  private async pass(): Promise<void> {
    const { store, clock, log } = this.deps;
    this.revisitOverdue();
    const ended = this.inFlight.visit();
    const starting = new Map<number, number>();
    const planned = [...this.active.values()].flatMap((job) => [...this.plan(job, starting)]);
    await commitResults(store, [...ended, ...planned]);
    const complete = [...this.active.values()].filter(({ progress }) => progress.isComplete);
    await Promise.all(
      complete.map(async ({ progress }) => {
        await store.transact((tx) => progress.finish(tx, timestamp(clock)));
        const { id } = progress.job;
        log.info("A job ended", { job: id, status: store.get(jobRecords, id)?.end?.status });
      }),
    );
  }

  private revisitOverdue(): void {
    const { clock } = this.deps;
    if (clock.monotonic() < this.nextOverdueCheckMs) return;
    this.nextOverdueCheckMs = clock.monotonic() + TICK_MS;
    for (const { progress, params } of this.active.values()) {
      if (!isOverdue(progress, params, clock.now())) continue;
      for (const nodeId of progress.running.keys()) this.inFlight.revisit(nodeId);
    }
  }

  /** The next results of one job's queued targets. `starting` counts this pass's dispatches by node. */
  private *plan(active: ActiveJob, starting: Map<number, number>): Generator<ResultRecord> {
    const { store, links, clock } = this.deps;
    const { progress, unscreened, candidates } = active;
    if (progress.queued.size === 0) return;
    const now = timestamp(clock);
    const step = nextStep(progress.job, progress.counts, clock.now());
    if ("stop" in step) {
      for (const nodeId of progress.queued.keys()) yield progress.resultOf(nodeId, step.stop, now);
      return;
    }
    for (const nodeId of unscreened) {
      const exclusion = exclusionOf(store, progress.job, nodeId);
      if (exclusion) yield progress.resultOf(nodeId, exclusion, now);
      else unscreened.delete(nodeId);
    }
    let places = step.start;
    for (const nodeId of places > 0 ? candidates : []) {
      if (unscreened.has(nodeId)) continue;
      const link = links.linkTo(nodeId);
      const ahead = starting.get(nodeId) ?? 0;
      if (!link || this.inFlight.countOn(nodeId) >= MAX_COMMANDS_PER_AGENT) candidates.delete(nodeId);
      else if (this.inFlight.countOn(nodeId) + ahead < MAX_COMMANDS_PER_AGENT) {
        starting.set(nodeId, ahead + 1);
        yield this.start(progress, link, now);
        if (--places === 0) return;
      }
    }
  }

  private start(progress: Progress, link: AgentLink, now: string): ResultRecord {
    const { store } = this.deps;
    const { job } = progress;
    const exclusion = exclusionOf(store, job, link.nodeId);
    if (exclusion) return progress.resultOf(link.nodeId, exclusion, now);
    const node = store.get(nodeRecords, link.nodeId);
    if (!node?.command_kinds.includes(job.kind)) {
      const message = `The agent on this node cannot run "${job.kind}" jobs. Update the agent.`;
      return progress.resultOf(link.nodeId, { status: "failed", message }, now);
    }
    const command_id = randomBytes(16).toString("hex");
    const dispatch = { command_id, boot_id: link.bootId, journal_id: link.journalId };
    return {
      job_id: job.id,
      node_id: node.id,
      name: node.name,
      status: "running",
      dispatch,
      started_at: now,
    };
  }
}
