import type { VNode } from "preact";
import { type Closable, FormDialog } from "../components/dialog.tsx";
import { SelectField, TextField } from "../components/fields.tsx";
import type { FormValues } from "../components/form.tsx";
import { parseTags } from "../format.ts";
import { useHub } from "../hooks/use-hub.ts";
import { TYPE_LABELS } from "../labels.ts";

const { generic, agent, controller } = TYPE_LABELS;

export function AddNodeDialog({ onClose }: Closable): VNode {
  const hub = useHub();
  const add = ({ text }: FormValues): Promise<void> =>
    hub.write("POST", "/nodes", {
      name: text("name"),
      ip_address: text("ip_address"),
      node_type: text("node_type"),
      tags: parseTags(text("tags")),
    });
  return (
    <FormDialog title="Add Node Manually" submitLabel="Add node" onSubmit={add} onClose={onClose}>
      <p>Lists a machine by its address. It reports and takes commands once an agent runs on it.</p>
      <TextField label="Name" name="name" required placeholder="remote-pi" />
      <div class="field-row">
        <TextField label="IP address or host" name="ip_address" required placeholder="10.0.5.50" />
        <SelectField label="Type" name="node_type" options={{ generic, agent, controller }} />
      </div>
      <TextField label="Tags" name="tags" hint="Optional. Apart by commas or spaces." />
    </FormDialog>
  );
}
