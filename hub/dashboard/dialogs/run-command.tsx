import type { VNode } from "preact";
import type { Job, Rollout } from "../../api/contract/jobs.ts";
import type { Node } from "../../api/contract/nodes.ts";
import { type Closable, FormDialog } from "../components/dialog.tsx";
import { CheckField, CodeField, NumberField } from "../components/fields.tsx";
import type { FormValues } from "../components/form.tsx";
import { NameList } from "../components/name-list.tsx";
import { Notice } from "../components/notice.tsx";
import { plural } from "../format.ts";
import { useHub } from "../hooks/use-hub.ts";
import { useLocation } from "../hooks/use-location.tsx";
import { nameOrCount } from "./bulk.tsx";

export function RunCommandDialog({ nodes, onClose }: { nodes: Node[] } & Closable): VNode {
  const hub = useHub();
  const { navigate } = useLocation();
  const offline = nodes.filter((node) => !node.connected).length;

  async function start({ text, number, checked }: FormValues): Promise<void> {
    const rollout: Rollout = {
      batch_size: number("batch_size"),
      max_failures: number("max_failures"),
      canary: checked("canary") || undefined,
    };
    const job = await hub.write<Job>("POST", "/jobs", {
      kind: "exec",
      targets: { ids: nodes.map(({ id }) => id) },
      params: { shell: text("shell"), timeout_s: number("timeout_s") },
      rollout: Object.values(rollout).some((value) => value !== undefined) ? rollout : undefined,
    });
    navigate(`/jobs/${job.id}`);
  }

  return (
    <FormDialog
      title={`Run a command on ${nameOrCount(nodes)}`}
      submitLabel={`Run on ${plural(nodes.length, "Pi")}`}
      onSubmit={start}
      onClose={onClose}
    >
      {nodes.length > 1 && <NameList nodes={nodes} />}
      <CodeField
        label="Command"
        name="shell"
        hint="Run by /bin/sh as the agent's user, usually root. Ctrl+Enter starts it."
      />
      {offline > 0 && (
        <Notice tone="warn">
          {plural(offline, "Pi")} {offline === 1 ? "is" : "are"} offline, and will run it on returning within
          seven days.
        </Notice>
      )}
      <details>
        <summary>{nodes.length > 1 ? "Time limit and rollout" : "Time limit"}</summary>
        <div class="field-row">
          <NumberField label="Time limit in seconds" name="timeout_s" min={1} placeholder="600" />
          {nodes.length > 1 && (
            <>
              <NumberField label="Pis at a time" name="batch_size" min={1} placeholder="All" />
              <NumberField label="Failures to allow" name="max_failures" min={0} placeholder="Any" />
            </>
          )}
        </div>
        {nodes.length > 1 && <CheckField label="Try one Pi first, and halt if it fails" name="canary" />}
      </details>
    </FormDialog>
  );
}
