import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { codeOf, UsageError } from "../errors.ts";

/** Returns the program's stdout. A failure throws with what it said. */
export function runTool(file: string, args: string[]): Promise<string> {
  // A first-boot script or `su` may have left the sbin directories off the PATH.
  const env = { PATH: `${process.env.PATH ?? "/usr/bin:/bin"}:/usr/sbin:/sbin` };
  return new Promise((resolve, reject) => {
    execFile(file, args, { env, cwd: "/" }, (error, stdout, stderr) => {
      if (!error) return resolve(stdout);
      const cause = codeOf(error) === "ENOENT" ? "no such program" : stderr.trim() || error.message;
      reject(new Error(`${file} failed: ${cause}`));
    });
  });
}

export function systemctl(...args: string[]): Promise<string> {
  return runTool("systemctl", args);
}

export function requireRootAndSystemd(subcommand: string): void {
  if (process.geteuid?.() !== 0) throw new UsageError(`"${subcommand}" needs root. Run it with sudo.`);
  if (!existsSync("/run/systemd/system")) {
    throw new UsageError(
      `"${subcommand}" needs systemd, which is not running here. Run the program, with no command, under this machine's own supervisor.`,
    );
  }
}
