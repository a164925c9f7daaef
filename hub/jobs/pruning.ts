import { ageMs, type WallClock } from "../../shared/clock.ts";
import type { Blobs } from "../store/blobs.ts";
import type { Store } from "../store/store.ts";
import { MAX_TRANSACTION_RECORDS } from "../store/transaction.ts";
import {
  type JobRecord,
  jobParams,
  jobRecords,
  jobRemains,
  jobResults,
  jobTargets,
  resultKey,
  resultsPrefix,
} from "./job-record.ts";
import { outputFolder } from "./output.ts";

const HOUR_MS = 3600_000;

/** How much of the finished jobs is kept. */
const RETENTION = { ageMs: 30 * 24 * HOUR_MS, jobs: 1000, results: 200_000, blobBytes: 1024 ** 3 };
/** Whoever started a job gets this long to read it, whatever its size. */
const MIN_AGE_MS = HOUR_MS;

type Ended = Pick<JobRecord, "id" | "target_count"> & { end: { at: string; blob_bytes: number } | null };

export function jobsToPrune(jobs: readonly Ended[], clock: WallClock): number[] {
  const latestFirst = jobs
    .flatMap(({ id, target_count, end }) =>
      end ? { id, target_count, blobBytes: end.blob_bytes, ageMs: ageMs(clock, end.at) } : [],
    )
    .sort((a, b) => a.ageMs - b.ageMs || b.id - a.id);
  let results = 0;
  let blobBytes = 0;
  return latestFirst
    .filter((job, newer) => {
      results += job.target_count;
      blobBytes += job.blobBytes;
      const overflows =
        newer >= RETENTION.jobs || results > RETENTION.results || blobBytes > RETENTION.blobBytes;
      return job.ageMs > RETENTION.ageMs || (overflows && Math.abs(job.ageMs) > MIN_AGE_MS);
    })
    .map(({ id }) => id);
}

/** A job vanishes in one step. What it leaves is swept afterwards, by the next call if this one is cut short. */
export async function pruneJobs(
  store: Store,
  blobs: Blobs,
  clock: WallClock,
  signal: AbortSignal,
): Promise<void> {
  await Promise.all(
    jobsToPrune(store.all(jobRecords), clock).map((id) =>
      store.transact((tx) => {
        for (const collection of [jobRecords, jobParams, jobTargets]) tx.delete(collection, id);
        tx.put(jobRemains, id, id);
      }),
    ),
  );
  for (const id of store.all(jobRemains)) {
    await blobs.remove(outputFolder(id));
    for (let isSwept = false; !isSwept; ) {
      if (signal.aborted) return;
      const limit = MAX_TRANSACTION_RECORDS - 1;
      const results = store.range(jobResults, { prefix: resultsPrefix(id), limit });
      isSwept = results.length < limit;
      await store.transact((tx) => {
        for (const { node_id } of results) tx.delete(jobResults, resultKey(id, node_id));
        if (isSwept) tx.delete(jobRemains, id);
      });
    }
  }
}
