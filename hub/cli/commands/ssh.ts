import type { Command } from "commander";
import { UsageError } from "../../../shared/errors.ts";
import { defineCommand, type Invocation, withHub } from "../define.ts";
import { findNode } from "../find-nodes.ts";
import { attachTerminal, terminalSize } from "../terminal/attach.ts";

export function addSsh(program: Command): void {
  defineCommand(program, {
    usage: "ssh <NODE>",
    summary: "Open a shell on a node, through its agent",
    examples: ["ssh porch", "ssh porch --user pi"],
  })
    .option("-l, --user <USER>", "log in as this user of the node, not as root")
    .addHelpText("after", "\nIt exits with the shell's code. To leave a shell that hangs, type Enter ~ .")
    .action(withHub(ssh));
}

async function ssh({ hub, out, options, args }: Invocation<{ user?: string }>): Promise<void> {
  if (out.wantsJson) throw new UsageError('A terminal has no JSON. Use "pi-controller run --json".');
  const { id } = await findNode(hub, args[0]);
  const query = { ...terminalSize(), user: options.user };
  const end = await attachTerminal(
    await hub.openSocket("GET /nodes/:id/terminal", { params: { id }, query }),
  );
  if (end.type === "error") throw new Error(end.message);
  process.exitCode = end.code;
}
