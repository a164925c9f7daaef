import { dirname } from "node:path";
import { fileURLToPath } from "node:url";
import { createProgram, runProgram } from "../shared/settings/index.ts";
import { addInstall } from "./cli/commands/install.ts";
import { addCommands } from "./cli/commands.ts";
import { controllerSettings, SERVER_SETTINGS } from "./settings.ts";

// Node resolves the symlink that npm makes for a bin, so this is the real directory.
const distDir = dirname(fileURLToPath(import.meta.url));

const program = createProgram(
  "pi-controller",
  "Find, watch and command a fleet of Raspberry Pis. With no command, it runs the hub.",
);

controllerSettings.addOptions(program, SERVER_SETTINGS).action(async () => {
  const { values, sources } = await controllerSettings.load(program, SERVER_SETTINGS);
  const { runHub } = await import("./run-hub.ts");
  await runHub({ settings: values, sources, distDir });
});
addCommands(program);
addInstall(program, distDir);

// With stderr closed, as by `2>&1 | head`, there is nowhere left to complain.
process.stderr.on("error", () => {});
await runProgram(program);
