import type { VNode } from "preact";
import type { Node } from "../../api/contract/nodes.ts";
import type { Page } from "../../api/contract/route.ts";
import { withQuery } from "../api/hub-connection.ts";
import { type Closable, FormDialog } from "../components/dialog.tsx";
import { Facts } from "../components/facts.tsx";
import { TextField } from "../components/fields.tsx";
import type { FormValues } from "../components/form.tsx";
import { useHub } from "../hooks/use-hub.ts";
import { useLocation } from "../hooks/use-location.tsx";

export function ReplaceNodeDialog({ node, onClose }: { node: Node } & Closable): VNode {
  const hub = useHub();
  const { navigate } = useLocation();

  async function replace({ text }: FormValues): Promise<void> {
    const name = text("replaces").trim();
    const [old] = name ? (await hub.read<Page<Node>>(withQuery("/nodes", { name }))).data : [];
    if (!old) throw new Error(`No node is named "${name}". Type the whole name, as the node list shows it.`);
    const { id } = await hub.write<Node>("POST", `/nodes/${node.id}/replace`, { replaces: old.id });
    if (id !== node.id) navigate(`/nodes/${id}`);
  }

  return (
    <FormDialog
      title={`Let ${node.name} replace another Pi`}
      submitLabel="Replace 1 Pi"
      danger
      onSubmit={replace}
      onClose={onClose}
    >
      <p>
        For a reflashed card or a swapped board. {node.name} is approved and takes the other's name, tags,
        history and place in its cluster. The other is removed and its key revoked.
      </p>
      <Facts facts={{ "Agent fingerprint": <code>{node.key_fingerprint}</code> }} />
      <TextField label="Name of the Pi to replace" name="replaces" required />
    </FormDialog>
  );
}
