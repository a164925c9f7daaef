import type { Command } from "commander";
import { UsageError } from "../../../../shared/errors.ts";
import { counted } from "../../../../shared/text.ts";
import type { Node, Replacement } from "../../../api/contract/nodes.ts";
import { MAX_PAGE_SIZE } from "../../client/routes.ts";
import { defineCommand, type Invocation, withHub } from "../../define.ts";
import { findNode } from "../../find-nodes.ts";
import type { Columns } from "../../terminal/output.ts";
import { confirm } from "../../terminal/prompt.ts";

interface Options {
  reflashed?: boolean;
  yes?: boolean;
}

const COLUMNS: Columns<Replacement> = {
  NEW: ({ node }) => node.name,
  REPLACES: ({ replaces }) => replaces.name,
  SERIAL: ({ node }) => node.serial_number,
  "AGENT KEY": ({ node }) => node.key_fingerprint,
};

export function addNodesReplace(nodes: Command): void {
  defineCommand(nodes, {
    usage: "replace [NEW] [OLD]",
    summary: "Let a new node take the name, tags, history and cluster place of an old one",
    examples: ["nodes replace raspberrypi porch", "nodes replace --reflashed"],
  })
    .option("--reflashed", "every new node that has the serial number of an offline one")
    .option("-y, --yes", "do not ask")
    .action(
      withHub<Options>((invocation) => {
        const { options, args } = invocation;
        if (args.length !== (options.reflashed ? 0 : 2))
          throw new UsageError("Name the new node and then the old one, or give --reflashed alone.");
        return options.reflashed ? replaceReflashed(invocation) : replaceOne(invocation);
      }),
    );
}

async function replaceOne({ hub, out, args }: Invocation<Options>): Promise<void> {
  const fresh = await findNode(hub, args[0]);
  const old = await findNode(hub, args[1]);
  const node = await hub.call("POST /nodes/:id/replace", {
    params: { id: fresh.id },
    body: { replaces: old.id },
  });
  out.result(node, () => out.line(`${fresh.name} has taken the place of ${old.name}, whose key is revoked.`));
}

async function replaceReflashed({ hub, out, options }: Invocation<Options>): Promise<void> {
  const pairs = await hub.list("GET /nodes/replacements", {});
  if (pairs.length === 0)
    return out.result([], () => out.note("No new node has the serial number of an offline one."));
  out.table(pairs, COLUMNS, "stderr");
  await confirm(`This replaces ${counted(pairs.length, "Pi")} and revokes the old keys.`, options.yes);
  const replaced: Node[] = [];
  for (let start = 0; start < pairs.length; start += MAX_PAGE_SIZE) {
    const ids = pairs.slice(start, start + MAX_PAGE_SIZE).map(({ node }) => node.id);
    replaced.push(...(await hub.call("POST /nodes/replacements", { body: { ids } })));
  }
  out.result(replaced, () => out.line(`Replaced ${counted(replaced.length, "Pi")}.`));
}
