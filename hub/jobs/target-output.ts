import type { Readable } from "node:stream";
import type { OutputChannel } from "../../shared/protocol/commands.ts";
import { Refusal } from "../errors.ts";
import type { Blobs } from "../store/blobs.ts";
import type { Store } from "../store/store.ts";
import { type Caller, seesOutput } from "./access.ts";
import { type JobRecord, jobResults, type ResultRecord, resultKey } from "./job-record.ts";
import type { LiveOutput } from "./live-output.ts";
import { blobName, readOutput } from "./output.ts";

/** What one target has printed or sent, for a caller who may read it. */
export class TargetOutput {
  constructor(
    private readonly deps: { store: Store; blobs: Blobs; live: LiveOutput },
    private readonly caller: Caller,
    private readonly job: JobRecord,
    private readonly nodeId: number,
  ) {
    if (!seesOutput(caller, job, this.result))
      throw new Refusal("forbidden", `Only an admin may read what job ${job.id} did on node ${nodeId}.`);
  }

  channel(channel: OutputChannel): Promise<Readable> {
    return readOutput(this.deps.blobs, this.finalResult(), channel);
  }

  /** `isAdmitted` tells whether the caller's credential still holds. */
  follow(isAdmitted: () => boolean): Readable {
    const { caller, job, nodeId } = this;
    const mayRead = (result: ResultRecord | undefined): boolean =>
      isAdmitted() && seesOutput(caller, job, result);
    return this.deps.live.follow({ jobId: job.id, nodeId, mayRead });
  }

  async file(): Promise<Readable> {
    const { job, nodeId } = this;
    const bytes = this.finalResult().file && (await this.deps.blobs.read(blobName(job.id, nodeId, "file")));
    if (bytes) return bytes;
    throw new Refusal("not_found", `This hub holds no file that job ${job.id} fetched from node ${nodeId}.`);
  }

  private get result(): ResultRecord | undefined {
    return this.deps.store.get(jobResults, resultKey(this.job.id, this.nodeId));
  }

  private finalResult(): ResultRecord {
    const { result, job, nodeId } = this;
    if (result && result.status !== "running") return result;
    throw new Refusal("conflict", `Job ${job.id} has not ended on node ${nodeId}. Ask again when it has.`);
  }
}
