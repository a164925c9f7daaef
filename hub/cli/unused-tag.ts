import type { Invocation } from "./define.ts";

/** A setting may come before its nodes, but a misspelt tag would never show itself. */
export async function noteUnusedTag(
  { hub, out }: Pick<Invocation<unknown>, "hub" | "out">,
  tag: string,
): Promise<void> {
  const tagged = await hub.call("GET /nodes", { query: { tag, limit: 1 } });
  if (tagged.length === 0)
    out.note(`No node has the tag "${tag}" yet. "pi-controller nodes" shows the tags.`);
}
