import { aborted } from "../../shared/clock.ts";
import type { CommandParams } from "../../shared/protocol/commands.ts";
import type { CommandResumer, Outcome } from "./handler.ts";
import { StepFailure, type Steps, succeeded } from "./steps.ts";

type Unit = Partial<Record<"LoadState" | "ActiveState" | "UnitFileState" | "MainPID", string>>;

export async function manageService(
  { action, name }: CommandParams<"service">,
  steps: Steps,
): Promise<Outcome> {
  const before = await readUnit(steps, name);
  if (before.LoadState === "not-found")
    throw new Error(`There is no service "${name}" on this node. Check the name, or install it first.`);
  const isDone = {
    start: before.ActiveState === "active",
    stop: before.ActiveState === "inactive" || before.ActiveState === "failed",
    enable: before.UnitFileState === "enabled",
    disable: before.UnitFileState === "disabled",
    restart: false,
    reload: false,
  };
  if (isDone[action]) return succeeded(false);
  if (Number(before.MainPID) === process.pid) {
    if (action === "restart") return restartSelf(steps, name);
    if (action === "stop" || action === "disable")
      throw new Error(`That would cut this node off from the hub. Use "pi-agent uninstall" on the node.`);
  }

  const { code } = await steps.attempt(["systemctl", "--no-ask-password", action, name]);
  const after = await readUnit(steps, name);
  const isAboutBoot = action === "enable" || action === "disable";
  if (code === 0 && isAboutBoot) return succeeded(after.UnitFileState !== before.UnitFileState);
  if (code === 0 && (action === "stop" || after.ActiveState !== "failed")) return succeeded(true);
  await steps.attempt(["systemctl", "--no-pager", "--full", "status", name]);
  throw new StepFailure(
    `Could not ${action} ${name}. The output has its status and its last log lines.`,
    code || 1,
  );
}

/** That a new agent process runs is the proof. */
export const resumeService: CommandResumer = async () => succeeded(true);

async function restartSelf(steps: Steps, name: string): Promise<Outcome> {
  const { handOver, signal } = steps.context;
  await handOver(null);
  // systemd's stop may reach systemctl itself, a moment before it reaches this process.
  await steps.attempt(["systemctl", "--no-block", "restart", name]).catch(() => {});
  await aborted(signal);
  return signal.reason;
}

async function readUnit(steps: Steps, name: string): Promise<Unit> {
  const properties = "--property=LoadState,ActiveState,UnitFileState,MainPID";
  const { code, stdout, stderr } = await steps.ask(["systemctl", "show", properties, name]);
  if (code !== 0) throw new StepFailure(`Cannot ask systemd about ${name}: ${stderr.trim()}`, code);
  return Object.fromEntries(stdout.split("\n").map((line) => line.split("=")));
}
