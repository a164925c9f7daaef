import { join } from "node:path";
import { setFlagsFromString } from "node:v8";
import type { Command } from "commander";
import { readHardware } from "../shared/board/hardware.ts";
import { systemClock } from "../shared/clock.ts";
import { createLogger } from "../shared/log.ts";
import { startMdns } from "../shared/mdns/index.ts";
import { ServiceManager } from "../shared/service-manager.ts";
import { createProgram, runProgram } from "../shared/settings/index.ts";
import { printable } from "../shared/text.ts";
import { runAgent } from "./agent.ts";
import { resetDataDir } from "./data-dir.ts";
import { addInstallCommands } from "./install/commands.ts";
import { dial } from "./link/dial.ts";
import { agentSettings, loadAgentSettings } from "./settings.ts";

// The agent mostly sleeps. Compilers and a growing heap would only cost it megabytes.
const LEAN_V8_FLAGS = [
  "--no-opt",
  "--no-sparkplug",
  "--optimize-for-size",
  "--semi-space-growth-factor=1",
  // Node 22 turned this compiler on, and older builds may not know the flag.
  ...(Number.parseInt(process.versions.node, 10) >= 22 ? ["--no-maglev"] : []),
];

async function run(_options: unknown, command: Command): Promise<void> {
  const stop = new AbortController();
  for (const signal of ["SIGTERM", "SIGINT"]) process.on(signal, () => stop.abort());
  // A hub that starts this agent holds an IPC channel to it, which closes even if that hub is killed.
  process.on("disconnect", () => stop.abort()).channel?.unref();
  if (process.send && !process.connected) stop.abort();
  // A log that nobody reads any more is no reason to leave the fleet.
  process.stderr.on("error", () => {});
  const settings = await loadAgentSettings(command);
  await runAgent(
    {
      settings,
      service: ServiceManager.take(process.env),
      environment: process.env,
      inventoryBundle: join(__dirname, "pi-agent-inventory.cjs"),
      clock: systemClock,
      log: createLogger(settings.values.log_level, settings.values.log_format),
    },
    stop.signal,
  );
  // A name lookup cannot be cancelled, and what a command left in the background may run for ever.
  process.exit(0);
}

async function inspect({ json }: { json?: boolean }, command: Command): Promise<void> {
  const { values } = await agentSettings.load(command, ["sysroot"]);
  const hardware = readHardware(values.sysroot);
  const rows = Object.entries(hardware).map(
    ([key, value]) => `${key.padEnd(20)} ${printable([value ?? "unknown"].flat().join(", "))}`,
  );
  console.log(json ? JSON.stringify({ hardware }, null, 2) : rows.join("\n"));
}

async function reset(_options: unknown, command: Command): Promise<void> {
  const { values } = await agentSettings.load(command, ["data_dir"]);
  await resetDataDir(values.data_dir, process.env, createLogger("warn", "text"));
  console.log(`${values.data_dir} now holds no key and no pin. Restart the agent to enrol it as a new node.`);
}

async function doctor({ json }: { json?: boolean }, command: Command): Promise<void> {
  const { runDoctor }: typeof import("./doctor/doctor.ts") = require(join(__dirname, "pi-agent-doctor.cjs"));
  process.exitCode = await runDoctor(await loadAgentSettings(command), { dial, startMdns }, json === true);
}

for (const flag of LEAN_V8_FLAGS) setFlagsFromString(flag);

const program = createProgram(
  "pi-agent",
  "Reports this machine to a pi-fleet hub, and runs the hub's commands.",
);
agentSettings.addOptions(program).action(run);
agentSettings
  .addOptions(program.command("inspect"), ["sysroot", "data_dir"])
  .description("print this machine's hardware; needs no hub")
  .option("--json", "print JSON")
  .action(inspect);
agentSettings
  .addOptions(program.command("reset"), ["data_dir"])
  .description("forget this agent's key and the fleet that it is pinned to")
  .action(reset);
agentSettings
  .addOptions(program.command("doctor"))
  .description("look for set-up faults; give it the agent's own settings")
  .option("--json", "print JSON")
  .action(doctor);
addInstallCommands(program, __dirname);
void runProgram(program);
