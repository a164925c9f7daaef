import { cpus, machine, release, totalmem } from "node:os";
import type { Hardware } from "../hardware.ts";
import { readBoard } from "./board.ts";
import { readMacAddresses } from "./mac-addresses.ts";
import { readText, shortText } from "./system-files.ts";

// Node's names that differ from those in mDNS records and Kubernetes labels.
const ARCHITECTURES: Record<string, string> = { x64: "amd64", ia32: "386", ppc64: "ppc64le" };

/** The board comes from the files under `sysroot`; the running system is always this machine's. */
export function readHardware(sysroot: string): Hardware {
  const board = readBoard(sysroot);
  return {
    ...board,
    // Node was built for the userland, whatever the kernel is.
    architecture: ARCHITECTURES[process.arch] ?? process.arch,
    // `machine` came with Node 18.9.
    kernel_architecture: shortText(
      typeof machine === "function" ? machine() : readText("/proc/sys/kernel/arch"),
    ),
    cpu_cores: board.cpu_cores ?? (cpus().length || null),
    memory_bytes: totalmem() || null,
    mac_addresses: readMacAddresses("/"),
    os: osName(readText("/etc/os-release") || readText("/usr/lib/os-release")),
    kernel: shortText(release()),
  };
}

/** The name in an os-release(5) file, whose values are quoted as in a shell. */
export function osName(osRelease: string): string | null {
  const value = (key: string): string =>
    (new RegExp(`^${key}=(.*)`, "m").exec(osRelease)?.[1] ?? "")
      .trim()
      .replace(/^(["'])(.*)\1$/, "$2")
      .replace(/\\(.)/g, "$1");
  return shortText(value("PRETTY_NAME") || `${value("NAME")} ${value("VERSION_ID")}`);
}
