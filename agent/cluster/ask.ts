import { execFile } from "node:child_process";
import { codeOf } from "../../shared/errors.ts";
import type { Answer } from "../commands/steps.ts";

/** Less than the hub waits, so that it hears the cause. */
const TIMEOUT_MS = 25_000;
const MAX_OUTPUT_BYTES = 4 * 1024 * 1024;

/** Runs a program that only reads. Throws unless it ends by itself. */
export function ask([program = "", ...args]: readonly string[]): Promise<Answer> {
  const env = {
    PATH: "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    LC_ALL: "C",
    SLURM_TIME_FORMAT: "%s",
  };
  const options = {
    env,
    cwd: "/",
    timeout: TIMEOUT_MS,
    maxBuffer: MAX_OUTPUT_BYTES,
    killSignal: "SIGKILL",
  } as const;
  return new Promise((resolve, reject) => {
    execFile(program, args, options, (error, stdout, stderr) => {
      const code = error ? error.code : 0;
      if (typeof code === "number") resolve({ code, stdout, stderr });
      else
        reject(new Error(`${program} ${codeOf(error) === "ENOENT" ? "is not installed" : "did not finish"}`));
    });
  });
}

export const lastLineOf = (text: string): string => text.trim().split("\n").at(-1) ?? "";
