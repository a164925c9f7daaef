import { addAbortSignal, Readable } from "node:stream";
import type { Clock } from "../../shared/clock.ts";
import { messageOf } from "../../shared/errors.ts";
import type { Logger } from "../../shared/log.ts";
import type { CommandResult } from "../../shared/protocol/agent-messages.ts";
import { OUTPUT_CHANNELS, type OutputChannel } from "../../shared/protocol/commands.ts";
import { INLINE_OUTPUT_BYTES } from "../../shared/protocol/constants.ts";
import type { AgentLink, AgentLinks } from "../gateway/agent-links.ts";
import type { Blobs } from "../store/blobs.ts";
import type { Ending, KeptOutput, ResultRecord } from "./job-record.ts";

export const MAX_CONCURRENT_PULLS = 16;
const PULL_TIMEOUT_MS = 120_000;
const PULL_ATTEMPTS = 3;
const PULL_RETRY_MS = 1000;

export const outputFolder = (jobId: number): string => `output/${jobId}`;
export const blobName = (jobId: number, nodeId: number, channel: OutputChannel | "file"): string =>
  `${outputFolder(jobId)}/${nodeId}-${channel}`;

/** The head is text, so it has lost any bytes that were not UTF-8. */
const exceedsHead = ({ head, bytes }: CommandResult["stdout"]): boolean =>
  bytes > INLINE_OUTPUT_BYTES || head.includes("\ufffd");

export const needsPull = (report: CommandResult): boolean =>
  OUTPUT_CHANNELS.some((channel) => exceedsHead(report[channel]));

/** What an agent reported, as the hub keeps it. `pulled` are the channels that are in blobs. */
export function endingOf(
  report: Omit<CommandResult, "type" | "command_id">,
  pulled: readonly OutputChannel[] = [],
): Ending {
  const { status, exit_code, duration_ms, message, changed, file } = report;
  const kept = (channel: OutputChannel): KeptOutput => ({
    ...report[channel],
    in_blob: pulled.includes(channel),
  });
  const output = { stdout: kept("stdout"), stderr: kept("stderr") };
  const ending = { status, exit_code, duration_ms, agent_message: message, changed, file, output };
  if (!Object.values(output).some(({ bytes, in_blob }) => bytes > INLINE_OUTPUT_BYTES && !in_blob))
    return ending;
  return { ...ending, message: "The hub could not fetch the whole output, and kept only its start." };
}

/** Null if the head is all that this hub has. */
export async function readBlob(
  blobs: Blobs,
  result: ResultRecord,
  channel: OutputChannel,
): Promise<Readable | null> {
  return result.output?.[channel].in_blob
    ? blobs.read(blobName(result.job_id, result.node_id, channel))
    : null;
}

export async function readOutput(
  blobs: Blobs,
  result: ResultRecord,
  channel: OutputChannel,
): Promise<Readable> {
  const head = Buffer.from(result.output?.[channel].head ?? "");
  return (await readBlob(blobs, result, channel)) ?? Readable.from([head], { objectMode: false });
}

interface Pull {
  link: AgentLink;
  jobId: number;
  report: CommandResult;
  /** Not called if the link goes first: the agent reports again on its next one. */
  done(ending: Ending): void;
}

/** Copies long output from agents into blobs. A node has one pull at a time, so a slow one holds up no other. */
export class OutputPuller {
  /** Nodes take turns in the order of this map. */
  private readonly waiting = new Map<number, Pull[]>();
  private readonly active = new Map<number, { stop: AbortController; ended: Promise<void> }>();

  constructor(private readonly deps: { blobs: Blobs; links: AgentLinks; clock: Clock; log: Logger }) {}

  add(pull: Pull): void {
    const { nodeId } = pull.link;
    this.waiting.set(nodeId, [...(this.waiting.get(nodeId) ?? []), pull]);
    this.startMore();
  }

  async stop(): Promise<void> {
    this.waiting.clear();
    const active = [...this.active.values()];
    for (const { stop } of active) stop.abort();
    await Promise.all(active.map(({ ended }) => ended));
  }

  private startMore(): void {
    for (const [nodeId, pulls] of this.waiting) {
      if (this.active.size >= MAX_CONCURRENT_PULLS) return;
      const pull = this.active.has(nodeId) ? undefined : pulls.shift();
      if (!pull) continue;
      if (pulls.length === 0) this.waiting.delete(nodeId);
      const stop = new AbortController();
      const ended = this.pull(pull, stop.signal).finally(() => {
        this.active.delete(nodeId);
        this.startMore();
      });
      this.active.set(nodeId, { stop, ended });
    }
  }

  private async pull(pull: Pull, signal: AbortSignal): Promise<void> {
    const { links, clock, log } = this.deps;
    const { link, jobId, report } = pull;
    const isCutOff = (): boolean => signal.aborted || links.linkTo(link.nodeId) !== link;
    const pulled: OutputChannel[] = [];
    for (const channel of OUTPUT_CHANNELS.filter((channel) => exceedsHead(report[channel]))) {
      for (let attempt = 1; attempt <= PULL_ATTEMPTS && !pulled.includes(channel); attempt++) {
        if (isCutOff()) return;
        try {
          await this.copy(pull, channel, signal);
          pulled.push(channel);
        } catch (error) {
          if (isCutOff()) return;
          log.warn("Cannot fetch a command's output", {
            job: jobId,
            node: link.nodeId,
            cause: messageOf(error),
          });
          if (attempt < PULL_ATTEMPTS) await clock.sleep(PULL_RETRY_MS, signal);
        }
      }
    }
    pull.done(endingOf(report, pulled));
  }

  private async copy(
    { link, jobId, report }: Pull,
    channel: OutputChannel,
    signal: AbortSignal,
  ): Promise<void> {
    const stream = addAbortSignal(
      signal,
      link.openStream("output", { command_id: report.command_id, channel }),
    );
    const over = new AbortController();
    void this.deps.clock.sleep(PULL_TIMEOUT_MS, over.signal).then(() => {
      stream.destroy(over.signal.aborted ? undefined : new Error("the agent sent it too slowly"));
    });
    try {
      stream.on("error", () => {}).end();
      await this.deps.blobs.write(
        blobName(jobId, link.nodeId, channel),
        exactly(report[channel].bytes, stream),
      );
    } finally {
      over.abort();
    }
  }
}

async function* exactly(expected: number, chunks: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
  let received = 0;
  for await (const chunk of chunks) {
    received += chunk.length;
    if (received > expected) break;
    yield chunk;
  }
  if (received !== expected) throw new Error(`the agent announced ${expected} bytes and sent ${received}`);
}
