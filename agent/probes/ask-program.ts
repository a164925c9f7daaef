import { execFile } from "node:child_process";

/** What a system tool printed, and whether it succeeded. A tool that is missing or hangs has failed. */
export function askProgram(
  [file = "", ...args]: readonly string[],
  timeoutMs: number,
): Promise<{ ok: boolean; text: string }> {
  const options = { env: { PATH: process.env.PATH }, timeout: timeoutMs, killSignal: "SIGKILL" } as const;
  return new Promise((resolve) => {
    try {
      execFile(file, args, options, (error, stdout) => resolve({ ok: !error, text: stdout.trim() }));
    } catch {
      // A machine that is out of memory refuses the fork at once.
      resolve({ ok: false, text: "" });
    }
  });
}
