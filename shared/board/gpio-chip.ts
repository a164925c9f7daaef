import { join } from "node:path";
import { classDevices, readInteger, readText } from "./system-files.ts";

// A Pi has several chips, and their numbers move between kernels. Only the label tells the header's.
export const HEADER_LABELS = ["pinctrl-rp1", "pinctrl-bcm2711", "pinctrl-bcm2835", "bcm2708_gpio"];

export interface GpioChip {
  label: string;
  /** The sysfs number of BCM pin 0. */
  base: number | null;
}

/** The chip behind a Pi's 40-pin header. Null where the kernel has no GPIO in sysfs. */
export function findHeaderChip(sysroot: string): GpioChip | null {
  const chips = classDevices(sysroot, "gpio", "gpiochip");
  for (const label of HEADER_LABELS) {
    const chip = chips.find((path) => readText(join(path, "label")) === label);
    if (!chip) continue;
    const base = readInteger(join(chip, "base"));
    return { label, base: base !== null && base >= 0 ? base : null };
  }
  return null;
}
