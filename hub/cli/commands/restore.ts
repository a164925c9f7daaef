import { resolve } from "node:path";
import type { Command } from "commander";
import { controllerSettings } from "../../settings.ts";
import { defineCommand, outputFor } from "../define.ts";

export function addRestore(program: Command): void {
  defineCommand(program, {
    usage: "restore <FILE>",
    summary: "Fill the data directory from a backup, while no hub runs there",
    examples: ["restore fleet.db", "restore fleet.db --data-dir /var/lib/pi-controller --force"],
    settings: ["data_dir"],
  })
    .option("--force", "move aside the data of a hub that is there already")
    .action(restore);
}

async function restore(file: string, options: { force?: boolean }, command: Command): Promise<void> {
  const out = outputFor(command);
  const { data_dir: dataDir } = (await controllerSettings.load(command, ["data_dir"])).values;
  const { restoreBackup } = await import("../../store/restore.ts");
  const { keptIn } = await restoreBackup({ file: resolve(file), dataDir, force: options.force === true });
  out.result({ data_dir: dataDir, earlier_data: keptIn }, () => {
    out.line(`Restored ${file} to ${dataDir}. Start the hub where the agents can find it.`);
    if (keptIn) out.line(`The earlier data is in ${keptIn}.`);
  });
}
