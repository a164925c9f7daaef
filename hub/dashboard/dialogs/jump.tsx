import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { Node } from "../../api/contract/nodes.ts";
import type { Page } from "../../api/contract/route.ts";
import { withQuery } from "../api/hub-connection.ts";
import { type Closable, Dialog } from "../components/dialog.tsx";
import { NodeIcon } from "../components/node-badges.tsx";
import { Status } from "../components/status.tsx";
import { useAction } from "../hooks/use-action.ts";
import { useHub } from "../hooks/use-hub.ts";
import { useLocation } from "../hooks/use-location.tsx";
import { useList } from "../hooks/use-resource.ts";
import { nodeState } from "../labels.ts";

const STEPS: Record<string, number> = { ArrowDown: 1, ArrowUp: -1 };

export function JumpDialog({ onClose }: Closable): VNode {
  const hub = useHub();
  const { navigate } = useLocation();
  const { run } = useAction();
  const [q, setQ] = useState("");
  const [cursor, setCursor] = useState(0);
  const query = { q: q.trim(), sort: "name", limit: 8 };
  const nodes = useList<Node>("/nodes", query).value?.data;

  // Enter may come before the list has caught up with the typing.
  async function jump(): Promise<void> {
    const node = (await hub.read<Page<Node>>(withQuery("/nodes", query))).data[cursor];
    if (!node) return;
    onClose();
    navigate(`/nodes/${node.id}`);
  }

  function onKey(event: KeyboardEvent): void {
    if (event.key === "Enter") void run(jump);
    const step = STEPS[event.key];
    if (!step || !nodes?.length) return;
    event.preventDefault();
    setCursor((cursor + step + nodes.length) % nodes.length);
  }

  function search(text: string): void {
    setQ(text);
    setCursor(0);
  }

  return (
    <Dialog title="Jump to a node" onClose={onClose}>
      <input
        type="text"
        aria-label="Name, address or tag"
        placeholder="Name, address or tag"
        maxLength={200}
        onKeyDown={onKey}
        onInput={(event) => search(event.currentTarget.value)}
      />
      <ul class="jump-list">
        {nodes?.map((node, index) => (
          <li key={node.id}>
            <a href={`/nodes/${node.id}`} aria-current={index === cursor} onClick={onClose}>
              <NodeIcon node={node} /> {node.name} <small>{node.ip_address}</small>
              <Status state={nodeState(node)} />
            </a>
          </li>
        ))}
        {nodes?.length === 0 && <li class="muted">No node matches.</li>}
      </ul>
    </Dialog>
  );
}
