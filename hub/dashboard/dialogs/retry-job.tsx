import type { VNode } from "preact";
import type { Job } from "../../api/contract/jobs.ts";
import { type Closable, FormDialog } from "../components/dialog.tsx";
import { CheckField } from "../components/fields.tsx";
import type { FormValues } from "../components/form.tsx";
import { plural } from "../format.ts";
import { useHub } from "../hooks/use-hub.ts";
import { useLocation } from "../hooks/use-location.tsx";

export const failureCount = ({ counts }: Job): number =>
  counts.failed + counts.timed_out + counts.interrupted;

export function RetryJobDialog({ job, onClose }: { job: Job } & Closable): VNode {
  const hub = useHub();
  const { navigate } = useLocation();
  const { skipped, expired, cancelled, interrupted } = job.counts;
  const unrun = skipped + expired + cancelled;

  async function retry({ checked }: FormValues): Promise<void> {
    const body = { include_unrun: checked("include_unrun") };
    navigate(`/jobs/${(await hub.write<Job>("POST", `/jobs/${job.id}/retry`, body)).id}`);
  }

  return (
    <FormDialog title={`Retry job ${job.id}?`} submitLabel="Retry" onSubmit={retry} onClose={onClose}>
      <p>
        A new job does the same on the {plural(failureCount(job), "Pi")} where this one failed.
        {interrupted > 0 && " Where it was interrupted, it may have run already."}
      </p>
      {unrun > 0 && (
        <CheckField label={`Also on the ${plural(unrun, "Pi")} that it left out`} name="include_unrun" />
      )}
    </FormDialog>
  );
}
