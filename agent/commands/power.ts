import { aborted } from "../../shared/clock.ts";
import { type Outcome, withoutExitCode } from "./handler.ts";
import { StepFailure, type Steps, succeeded } from "./steps.ts";

/** Time for the result to reach the hub. */
const POWER_OFF_DELAY_S = 3;

/** Never succeeds by itself: the hub does that for it, on seeing a new boot id. */
export async function reboot(_params: unknown, steps: Steps): Promise<Outcome> {
  const { signal } = steps.context;
  signal.throwIfAborted();
  await steps.run(["systemctl", "--no-ask-password", "reboot"]).catch((error) => {
    // The reboot may kill systemctl before it exits.
    if (error instanceof StepFailure || !/killed by/.test(String(error))) throw error;
  });
  await aborted(signal);
  const { status } = signal.reason as Outcome;
  if (status === "interrupted") return signal.reason;
  return withoutExitCode(status, "The reboot was asked for, and the node had not yet gone down.");
}

export async function shutDown(_params: unknown, steps: Steps): Promise<Outcome> {
  // A transient timer lives in /run, so it cannot fire after the next boot.
  const timer = [`--on-active=${POWER_OFF_DELAY_S}`, "--timer-property=AccuracySec=100ms"];
  await steps.run(["systemd-run", "--quiet", "--no-ask-password", ...timer, "systemctl", "poweroff"]);
  return succeeded(true, "The node is powering off.");
}
