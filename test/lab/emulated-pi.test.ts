import { readdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { AGENT_FILE_NAME } from "../../shared/install/layout.ts";
import { AGENT_BUNDLE, type Hub, startHub } from "../support/programs.ts";
import * as gpio from "./emulated-gpio.ts";
import { bootEmulatedPi, EMULATED_PI_PATIENCE_MS, emulatedPi } from "./harness/emulated-pi.ts";
import { waitForWarning } from "./harness/fleet.ts";
import { Lab } from "./harness/lab.ts";
import { namespaces, requires } from "./harness/requires.ts";

requires(namespaces, emulatedPi);

function agentFiles(): string[] {
  const dist = dirname(AGENT_BUNDLE);
  return readdirSync(dist)
    .filter((name) => AGENT_FILE_NAME.test(name))
    .map((name) => join(dist, name));
}

async function agentLoop(hub: Hub, flags = ""): Promise<string> {
  const agent = `node /pi-agent.cjs --controller-url ${hub.url} --token ${await hub.api.joinToken()} ${flags}`;
  return `while true; do ${agent} & echo $! >/agent.pid; wait $!; done`;
}

test(
  "under Debian's Node 18 on a Pi 3, the agent joins, reports the board, runs a command and drives pins",
  async () => {
    const lab = await Lab.create();
    const hub = await startHub({ on: await lab.addHost("hub") });
    const pi = await bootEmulatedPi(lab, {
      hostname: "raspberrypi",
      files: agentFiles(),
      script: await agentLoop(hub),
    });

    expect(
      await hub.api.waitForNode("raspberrypi", { status: "ready" }, EMULATED_PI_PATIENCE_MS),
    ).toMatchObject({
      model: "Raspberry Pi 3 Model B",
      architecture: "arm64",
      cpu_cores: 4,
      ip_address: pi.address,
      mac_address: pi.mac,
      hardware: {
        is_pi: true,
        soc: "BCM2837",
        kernel_architecture: "aarch64",
        gpio_chip_label: "pinctrl-bcm2835",
        gpio_base: 458,
      },
    });
    expect(await hub.api.run("raspberrypi", "uname -m; node --version")).toMatchObject({
      status: "succeeded",
      stdout: expect.stringMatching(/^aarch64\nv18\.\d+\.\d+\n$/),
    });
    // Like the real board it has no clock, and this one runs from memory.
    await waitForWarning(hub.api, "raspberrypi", "clock_skew");
    await waitForWarning(hub.api, "raspberrypi", "volatile_root");
    const node = await hub.api.waitForNode(
      "raspberrypi",
      { inventory: { disks: expect.any(Array) } },
      EMULATED_PI_PATIENCE_MS,
    );

    const bench = new gpio.Bench(hub.api, node, pi);
    await gpio.lookingChangesNothing(bench);
    await gpio.outputsWork(bench, 22);
    await gpio.outputsWorkWithoutSysfs(bench);
    await gpio.aCrashLeavesOutputsAndEndsPulses(bench);
    await gpio.sysfsAloneWorks(bench);
  },
  3 * EMULATED_PI_PATIENCE_MS,
);

test(
  "on QEMU's virt board, edges arrive by interrupt through both versions of gpiomon",
  async () => {
    const lab = await Lab.create();
    const hub = await startHub({ on: await lab.addHost("hub") });
    const board = await bootEmulatedPi(lab, {
      board: "virt",
      hostname: "virt",
      // The inventory would only slow it down.
      files: agentFiles().filter((path) => !path.includes("inventory")),
      script: `mount -t debugfs none /sys/kernel/debug; ${await agentLoop(hub, "--gpio-chip 9030000.pl061")}`,
    });
    const node = await hub.api.waitForNode("virt", { status: "ready" }, EMULATED_PI_PATIENCE_MS);
    await gpio.edgesArrive(new gpio.Bench(hub.api, node, board));
  },
  2 * EMULATED_PI_PATIENCE_MS,
);
