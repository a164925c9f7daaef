import { dirname } from "node:path";
import { fileURLToPath } from "node:url";
import { messageOf } from "../shared/errors.ts";
import { createProgram, runProgram } from "../shared/settings/index.ts";

function incomplete(error: unknown): never {
  throw new Error(`A part of this program cannot be loaded: ${messageOf(error)}. Install it again.`);
}

const { controllerSettings, SERVER_SETTINGS } = await import("./settings.ts").catch(incomplete);
const program = createProgram(
  "pi-controller",
  "Find, watch and command a fleet of Raspberry Pis. With no command, it runs the hub.",
);

controllerSettings.addOptions(program, SERVER_SETTINGS).action(async () => {
  const { values, sources } = await controllerSettings.load(program, SERVER_SETTINGS);
  const { runHub } = await import("./hub.ts").catch(incomplete);
  // Node resolves the symlink that npm makes for a bin, so this is the real directory.
  await runHub({ settings: values, sources, distDir: dirname(fileURLToPath(import.meta.url)) });
});

await runProgram(program);
