import { buffer } from "node:stream/consumers";
import type { OutputChannel } from "../../shared/protocol/commands.ts";
import { INLINE_OUTPUT_BYTES } from "../../shared/protocol/constants.ts";
import { type JobResult, RESULTS_PAGE_OUTPUT_BYTES, type ResultsQuery } from "../api/contract/jobs.ts";
import type { Page } from "../api/contract/route.ts";
import type { AgentLinks } from "../gateway/agent-links.ts";
import type { Blobs } from "../store/blobs.ts";
import type { Store } from "../store/store.ts";
import {
  type Counts,
  type JobRecord,
  jobResults,
  jobTargets,
  type ResultRecord,
  resultKey,
} from "./job-record.ts";
import { readBlob } from "./output.ts";
import { targetName } from "./progress.ts";
import { awaitsCanary } from "./rollout.ts";

/** One page of a job's results, as the API shows them. */
export class ResultsPage {
  private outputBudget = RESULTS_PAGE_OUTPUT_BYTES;

  constructor(
    private readonly deps: { store: Store; blobs: Blobs; links: AgentLinks },
    private readonly job: JobRecord,
    private readonly counts: Counts,
    private readonly showsOutput: (result: ResultRecord | undefined) => boolean,
  ) {}

  async read(query: ResultsQuery): Promise<Page<JobResult>> {
    const { status, limit, offset } = query;
    const total = status ? this.counts[status] : this.job.target_count;
    // Every record is read before the first wait, so that the page shows one moment.
    const rows = this.select(query, total).map(([nodeId, result]) => ({
      view: this.viewOf(nodeId, result),
      result,
    }));
    for (const { view, result } of rows.filter(({ result }) => this.showsOutput(result))) {
      [view.stdout, view.stdout_truncated] = await this.textOf(result, "stdout");
      [view.stderr, view.stderr_truncated] = await this.textOf(result, "stderr");
    }
    return { data: rows.map(({ view }) => view), total, limit, offset };
  }

  private select(
    { status, limit, offset }: ResultsQuery,
    total: number,
  ): [number, ResultRecord | undefined][] {
    const { store } = this.deps;
    const targets = store.get(jobTargets, this.job.id) ?? [];
    const allMatch = total === targets.length;
    const wanted = Math.min(limit, total - offset);
    const rows: [number, ResultRecord | undefined][] = [];
    let toSkip = allMatch ? 0 : offset;
    for (const nodeId of allMatch ? targets.slice(offset) : targets) {
      if (rows.length >= wanted) break;
      const result = store.get(jobResults, resultKey(this.job.id, nodeId));
      if ((allMatch || (result?.status ?? "queued") === status) && toSkip-- <= 0) rows.push([nodeId, result]);
    }
    return rows;
  }

  private viewOf(nodeId: number, result: ResultRecord | undefined): JobResult {
    const messages =
      result && result.status !== "running"
        ? [this.showsOutput(result) ? result.agent_message : null, result.message]
        : [this.waitsFor(nodeId, result !== undefined)];
    return {
      id: nodeId,
      name: result?.name ?? targetName(this.deps.store, nodeId),
      status: result?.status ?? "queued",
      exit_code: result?.exit_code ?? null,
      changed: result?.changed ?? null,
      file: (this.showsOutput(result) && result?.file) || null,
      stdout: null,
      stderr: null,
      stdout_truncated: false,
      stderr_truncated: false,
      message: messages.filter(Boolean).join(" ") || null,
      started_at: result?.started_at ?? null,
      finished_at: result?.finished_at ?? null,
      duration_ms: result?.duration_ms ?? null,
    };
  }

  private waitsFor(nodeId: number, isRunning: boolean): string | null {
    const isOnline = this.job.on_hub !== undefined || this.deps.links.linkTo(nodeId) !== undefined;
    if (isRunning && this.job.kind === "reboot") return "Waiting for the node to come back.";
    if (isRunning) return isOnline ? null : "The node has gone offline. It will report when it returns.";
    if (!isOnline) return "Waiting for the node to come online.";
    return awaitsCanary(this.job.rollout, this.counts) ? "Waiting for the canary." : "Waiting for its turn.";
  }

  private async textOf(
    result: ResultRecord | undefined,
    channel: OutputChannel,
  ): Promise<[text: string, truncated: boolean]> {
    if (!result?.output) return ["", false];
    const { head, bytes, truncated } = result.output[channel];
    if (bytes <= INLINE_OUTPUT_BYTES) return [head, truncated];
    const blob = bytes <= this.outputBudget ? await readBlob(this.deps.blobs, result, channel) : null;
    if (!blob) return [head, true];
    this.outputBudget -= bytes;
    return [(await buffer(blob)).toString(), truncated];
  }
}
