import { spawn } from "node:child_process";
import type { Duplex } from "node:stream";
import { LogsStreamParams } from "../../shared/protocol/access.ts";
import { outcomeOf } from "./outcome.ts";

const FIELDS = "MESSAGE,PRIORITY,UNIT,_SYSTEMD_UNIT,SYSLOG_IDENTIFIER,_COMM,_PID";
const NO_JOURNALCTL = "This node has no journalctl. Logs need systemd's journal.";

/** The journal is the buffer: while the reader is slow, journalctl waits on its pipe. */
export async function serveLogs(stream: Duplex, params: unknown, env: NodeJS.ProcessEnv): Promise<void> {
  const child = spawn("journalctl", argumentsFor(LogsStreamParams.parse(params)), {
    cwd: "/",
    env: { PATH: env.PATH },
    stdio: ["ignore", "pipe", "pipe"],
  });
  const outcome = outcomeOf(child, NO_JOURNALCTL);
  // The hub writes nothing, but the stream closes only once its end has been read.
  stream.resume().once("close", () => {
    child.kill("SIGKILL");
    child.stdout.destroy();
  });
  child.stdout.pipe(stream, { end: false });
  const { code, complaint } = await outcome;
  if (code !== 0) throw new Error(`journalctl failed: ${complaint || "it was stopped on the node."}`);
  stream.end();
}

function argumentsFor(params: LogsStreamParams): string[] {
  const { units, kernel, priority, boot, since_s, after_cursor, lines, follow } = params;
  return [
    "--output=json",
    `--output-fields=${FIELDS}`,
    // Without it, a long message is null.
    "--all",
    "--quiet",
    follow ? "--follow" : "--reverse",
    ...(after_cursor ? [`--after-cursor=${after_cursor}`, "--no-tail"] : [`--lines=${lines}`]),
    ...units.map((unit) => `--unit=${unit}`),
    ...(priority ? [`--priority=${priority}`] : []),
    ...(boot ? [`--boot=${boot === "current" ? 0 : -1}`] : []),
    ...(since_s === undefined ? [] : [`--since=@${since_s}`]),
    ...(kernel ? ["_TRANSPORT=kernel"] : []),
  ];
}
