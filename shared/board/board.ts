import { join } from "node:path";
import type { Hardware } from "../hardware.ts";
import { findHeaderChip } from "./gpio-chip.ts";
import { decodeRevision } from "./revision.ts";
import { directoryUnder, readBytes, readText, shortText } from "./system-files.ts";

export type Board = Pick<
  Hardware,
  | "is_pi"
  | "model"
  | "serial_number"
  | "revision"
  | "soc"
  | "board_memory_mb"
  | "gpio_chip_label"
  | "gpio_base"
  | "cpu_cores"
>;

const PI_SOC = /^(?:brcm,)?(bcm(?:27(?:0[89]|1\d)|283\d))$/i;
// Older kernels call the same chips by their family's name.
const SOC_ALIASES: Record<string, string> = {
  BCM2708: "BCM2835",
  BCM2709: "BCM2836",
  BCM2710: "BCM2837",
  BCM2838: "BCM2711",
};
// Many boards share these, and a shared serial would make them look like one machine.
const PLACEHOLDER_SERIAL =
  /^((0x)?(1?[0 -]+|f+)|0?123456789(0|abcdef)?|none|unknown|n\/a|default string|not specified|to be filled.*)$/i;

/** What the files under `sysroot` say. The device tree comes first: mainline kernels keep little in cpuinfo. */
export function readBoard(sysroot: string): Board {
  const cpuinfo = readText(join(sysroot, "proc/cpuinfo"));
  // Case matters: x86 has a `model` line, which holds the number of the CPU's design.
  const line = (name: string): string | undefined =>
    new RegExp(`^${name}[ \\t]*:(.*)`, "m").exec(cpuinfo)?.[1]?.trim();
  const tree = directoryUnder(sysroot, "proc/device-tree");
  const property = (name: string): Buffer | null => readBytes(join(tree, name));
  const strings = (name: string): string[] => (property(name)?.toString("utf8") ?? "").split("\0");

  const compatible = strings("compatible")
    .map((entry) => entry.trim())
    .filter(Boolean);
  const model = shortText(strings("model")[0]) ?? shortText(line("Model"));
  const serials = [
    strings("serial-number")[0],
    line("Serial"),
    property("system/linux,serial")?.toString("hex"),
  ];
  const compatibleSoc = compatible.map(piSocOf).find(Boolean) ?? null;
  const isPi =
    compatibleSoc !== null ||
    compatible.some((entry) => entry.startsWith("raspberrypi,")) ||
    /^Raspberry Pi\b/.test(model ?? "") ||
    (compatible.length === 0 && piSocOf(line("Hardware") ?? "") !== null);

  const revision = isPi
    ? (decodeRevision(line("Revision")) ?? decodeRevision(property("system/linux,revision")?.toString("hex")))
    : null;
  // Newer firmware gives the size itself, since the revision's three bits cannot express every one.
  const sdram = isPi ? property("chosen/rpi-sdram-size-gbit") : null;
  const sdramMb = sdram?.length === 4 ? sdram.readUInt32BE() * 128 : 0;
  const chip = isPi ? findHeaderChip(sysroot) : null;
  return {
    is_pi: isPi,
    model,
    serial_number:
      serials.map(shortText).find((serial) => serial && !PLACEHOLDER_SERIAL.test(serial)) ?? null,
    revision: revision?.code ?? null,
    soc: revision?.soc ?? compatibleSoc,
    board_memory_mb: sdramMb || (revision?.memoryMb ?? null),
    gpio_chip_label: chip?.label ?? null,
    gpio_base: chip?.base ?? null,
    cpu_cores: cpuinfo.match(/^processor[\s:]+\d/gm)?.length ?? null,
  };
}

function piSocOf(name: string): string | null {
  const soc = PI_SOC.exec(name)?.[1]?.toUpperCase();
  return soc ? (SOC_ALIASES[soc] ?? soc) : null;
}
