import { copyFileSync, existsSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { Child, mustRun } from "../../support/child.ts";
import { scratchDir } from "../../support/scope.ts";
import { cachedDir } from "./cache.ts";
import type { Lab } from "./lab.ts";
import { program, type Requirement } from "./requires.ts";

export const EMULATED_PI_PATIENCE_MS = 300_000;

const imageDir = (): string => cachedDir("pi3", "fetch-emulated-pi.sh");

export const emulatedPi: Requirement = () =>
  program("qemu-system-aarch64", "qemu-system-arm")() ??
  program("cpio")() ??
  (existsSync(imageDir()) ? null : "needs the emulated Pi's image (test/lab/harness/fetch-emulated-pi.sh)");

export interface EmulatedPi {
  /** QEMU. Its output is the guest's serial console. */
  console: Child;
  address: string;
  mac: string;
}

/**
 * Boots a Raspberry Pi 3 with Debian's arm64 kernel and Node 18, plugged into the lab through a USB adapter.
 * `files` are copied to its `/`, and `script` runs there once the network is up.
 */
export async function bootEmulatedPi(
  lab: Lab,
  options: { hostname: string; files: string[]; script: string },
): Promise<EmulatedPi> {
  const { scope } = lab;
  const { namespace, device, address, mac } = await lab.addTap();
  const image = imageDir();
  const payload = scratchDir(scope);
  const initrd = join(scratchDir(scope), "initrd");
  for (const file of options.files) copyFileSync(file, join(payload, basename(file)));
  const init = `#!/bin/busybox sh
    /bin/busybox --install -s /bin
    export PATH=/bin:/usr/bin
    mount -t proc proc /proc; mount -t sysfs sysfs /sys; mount -t devtmpfs devtmpfs /dev
    exec >/dev/console 2>&1
    hostname ${options.hostname}
    for module in /modules/*; do insmod $module; done
    until [ -e /sys/class/net/usb0 ]; do sleep 0.2; done
    ip link set usb0 name eth0 address ${mac}
    ip address add ${address}/24 dev eth0
    ip link set eth0 up; ip link set lo up
    echo "network is up"
    ${options.script}`;
  writeFileSync(join(payload, "init"), init, { mode: 0o755 });
  // The kernel unpacks archives that follow one another, so the large one is never rebuilt.
  const append = '{ cat "$0"; find . | cpio -o -H newc -R 0:0 --quiet; } > "$1"';
  await mustRun(["sh", "-ec", append, join(image, "root.cpio"), initrd], { cwd: payload, scope });

  const qemu = [
    ["ip", "netns", "exec", namespace, "qemu-system-aarch64"],
    // With a thread per core, boots often stall on a small machine.
    ["-M", "raspi3b", "-accel", "tcg,thread=single", "-no-reboot"],
    ["-display", "none", "-monitor", "none", "-serial", "stdio"],
    ["-kernel", join(image, "kernel"), "-dtb", join(image, "board.dtb"), "-initrd", initrd],
    ["-append", "console=ttyAMA0 panic=-1 quiet"],
    ["-netdev", `tap,id=lab,ifname=${device},script=no,downscript=no`, "-device", "usb-net,netdev=lab"],
  ].flat();
  const serial = new Child(qemu, { label: "emulated Pi", scope });
  await serial.waitForOutput(/network is up/, EMULATED_PI_PATIENCE_MS);
  return { console: serial, address, mac };
}
