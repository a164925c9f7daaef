import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { CommandHandler } from "./handler.ts";

export function createScriptHandler(exec: CommandHandler<"exec">): CommandHandler<"script"> {
  return async ({ script, args = [], timeout_s }, context) => {
    const text = withUnixLines(script);
    // The second is for a read-only root.
    const directory = await mkdtemp(join(tmpdir(), "pi-agent-")).catch(() => mkdtemp("/dev/shm/pi-agent-"));
    try {
      const path = join(directory, "script");
      await writeFile(path, text, { mode: 0o600 });
      return await exec({ argv: [...interpreterOf(text), path, ...args], timeout_s }, context);
    } finally {
      await rm(directory, { recursive: true, force: true });
    }
  };
}

/** A script that was saved on Windows would otherwise ask for "/bin/sh\r". */
function withUnixLines(script: string): string {
  const text = script.replace(/^\ufeff/, "");
  return /^[^\n]*\r\n/.test(text) ? text.replaceAll("\r\n", "\n") : text;
}

/** Read as the kernel would, so that the script also runs where /tmp is mounted noexec. */
function interpreterOf(script: string): string[] {
  const [, program = "/bin/sh", argument = ""] = /^#![ \t]*(\S+)(.*)/.exec(script) ?? [];
  return argument.trim() ? [program, argument.trim()] : [program];
}
