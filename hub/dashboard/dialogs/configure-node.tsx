import type { VNode } from "preact";
import { MAX_HEARTBEAT_INTERVAL_S } from "../../../shared/protocol/constants.ts";
import type { Node, NodeChanges } from "../../api/contract/nodes.ts";
import { type Closable, FormDialog } from "../components/dialog.tsx";
import { CheckField, NumberField, SelectField, TextField } from "../components/fields.tsx";
import type { FormValues } from "../components/form.tsx";
import { parseTags } from "../format.ts";
import { useHub } from "../hooks/use-hub.ts";

export function ConfigureNodeDialog({ node, onClose }: { node: Node } & Closable): VNode {
  const hub = useHub();

  async function save({ text, number, checked }: FormValues): Promise<void> {
    const entered: Record<keyof NodeChanges, unknown> = {
      name: text("name"),
      tags: parseTags(text("tags")),
      role: text("role"),
      heartbeat_interval_s: number("heartbeat_interval_s"),
      maintenance: checked("maintenance"),
    };
    // Only what changed is sent: a name that is sent stops following the Pi's hostname.
    const changes = Object.entries(entered).filter(
      ([key, value]) => String(value) !== String(node[key as keyof NodeChanges]),
    );
    if (changes.length > 0) await hub.write("PATCH", `/nodes/${node.id}`, Object.fromEntries(changes));
  }

  return (
    <FormDialog title={`Configure ${node.name}`} submitLabel="Save" onSubmit={save} onClose={onClose}>
      <TextField label="Name" name="name" required initial={node.name} />
      <TextField label="Tags" name="tags" initial={node.tags.join(", ")} hint="Apart by commas or spaces." />
      <div class="field-row">
        <SelectField
          label="Role"
          name="role"
          options={{ worker: "Worker", master: "Master" }}
          initial={node.role}
        />
        <NumberField
          label="Heartbeat in seconds"
          name="heartbeat_interval_s"
          required
          min={1}
          max={MAX_HEARTBEAT_INTERVAL_S}
          initial={String(node.heartbeat_interval_s)}
        />
      </div>
      <CheckField label="In maintenance" name="maintenance" checked={node.maintenance} />
    </FormDialog>
  );
}
