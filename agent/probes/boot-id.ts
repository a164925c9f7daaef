import { randomUUID } from "node:crypto";
import { readText } from "../../shared/board/system-files.ts";

/**
 * Changes at every boot. Where the kernel's is hidden, each call makes a new one: a restart then
 * counts as a reboot, which errs on the side of not running a command twice.
 */
export function readBootId(): string {
  const id = readText("/proc/sys/kernel/random/boot_id");
  return /^[0-9a-f-]{36}$/.test(id) ? id : randomUUID();
}
