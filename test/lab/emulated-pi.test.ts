import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { AGENT_BUNDLE, startHub } from "../support/programs.ts";
import { bootEmulatedPi, EMULATED_PI_PATIENCE_MS, emulatedPi } from "./harness/emulated-pi.ts";
import { waitForWarning } from "./harness/fleet.ts";
import { Lab } from "./harness/lab.ts";
import { namespaces, requires } from "./harness/requires.ts";

requires(namespaces, emulatedPi);

test(
  "under Debian's Node 18 on a Pi 3, the agent joins, reports the board and runs a command",
  async () => {
    const lab = await Lab.create();
    const hub = await startHub({ on: await lab.addHost("hub") });
    const pi = await bootEmulatedPi(lab, {
      hostname: "raspberrypi",
      files: [AGENT_BUNDLE, join(dirname(AGENT_BUNDLE), "pi-agent-inventory.cjs")],
      script: `node /pi-agent.cjs --controller-url ${hub.url} --token ${await hub.api.joinToken()}`,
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
    await hub.api.waitForNode(
      "raspberrypi",
      { inventory: { disks: expect.any(Array) } },
      EMULATED_PI_PATIENCE_MS,
    );
  },
  2 * EMULATED_PI_PATIENCE_MS,
);
