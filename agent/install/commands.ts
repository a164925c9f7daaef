import type { Command } from "commander";
import { agentSettings } from "../settings.ts";

export function addInstallCommands(program: Command, distDir: string): void {
  agentSettings
    .addOptions(program.command("install"))
    .description("install this agent as a systemd service with these settings, and start it")
    .action(async (_options, command: Command) => (await import("./install.ts")).install(command, distDir));
  program
    .command("uninstall")
    .description("stop and remove the installed agent")
    .option("--purge", "remove its key and settings too")
    .action(async ({ purge }: { purge?: boolean }, command: Command) =>
      (await import("./install.ts")).uninstall(command, purge === true),
    );
}
