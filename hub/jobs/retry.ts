import type { NewJob, ResultStatus } from "../api/contract/jobs.ts";
import { Refusal } from "../errors.ts";
import { isManaged, nodeRecords } from "../nodes/node-record.ts";
import type { Reader } from "../store/collection.ts";
import { type Caller, seesParams } from "./access.ts";
import { type JobRecord, jobParams, jobResults, jobTargets, resultKey } from "./job-record.ts";

const FAILED: readonly ResultStatus[] = ["failed", "timed_out", "interrupted"];
const UNRUN: readonly ResultStatus[] = ["skipped", "expired", "cancelled"];

/** The same job again, for the targets where it failed and that are still in the fleet. */
export function retryOf(reader: Reader, caller: Caller, job: JobRecord, includeUnrun: boolean): NewJob {
  const { id, kind, rollout, created_at, expires_at } = job;
  if (!seesParams(caller, job))
    throw new Refusal("forbidden", `Job ${id} is an admin's, and runs on a controller. Ask an admin.`);
  if (job.origin?.startsWith("cluster:"))
    throw new Refusal(
      "conflict",
      `Job ${id} is a cluster's, which retries by itself. To hurry it, refresh the cluster.`,
    );
  if (job.on_hub)
    throw new Refusal("conflict", `The hub did not keep what job ${id} needs. Start a new one.`);
  const wanted = includeUnrun ? [...FAILED, ...UNRUN] : FAILED;
  const ids = (reader.get(jobTargets, id) ?? []).filter((nodeId) => {
    const node = reader.get(nodeRecords, nodeId);
    const status = reader.get(jobResults, resultKey(id, nodeId))?.status ?? "queued";
    return node && isManaged(node) && wanted.includes(status);
  });
  if (ids.length === 0)
    throw new Refusal(
      "conflict",
      `Job ${id} has failed on no node of the fleet, so there is nothing to retry.`,
    );
  return {
    kind,
    params: reader.get(jobParams, id),
    targets: { ids },
    rollout: rollout ?? undefined,
    expires_in_s: Math.round((Date.parse(expires_at) - Date.parse(created_at)) / 1000),
  } as NewJob;
}
