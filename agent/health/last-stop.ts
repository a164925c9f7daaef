import { join } from "node:path";
import { readText } from "../../shared/board/system-files.ts";
import { writeFileDurably } from "../../shared/files.ts";
import { LastStop } from "../../shared/protocol/health.ts";
import { isSystemStopping } from "../probes/systemd.ts";

export const lastStopPath = (dataDir: string): string => join(dataDir, "last-stop.json");

/** Null if no agent has ever left a note here. */
export function readLastStop(dataDir: string): LastStop | null {
  try {
    return LastStop.parse(JSON.parse(readText(lastStopPath(dataDir))));
  } catch {
    return null;
  }
}

/** A crash or a power cut leaves no note, which is how the hub tells them from a restart. */
export async function noteStop(dataDir: string, instanceId: string): Promise<void> {
  const note: LastStop = { instance_id: instanceId, with_system: await isSystemStopping() };
  // The hub knows of a full or read-only disk, and concludes nothing from a missing note then.
  await writeFileDurably(lastStopPath(dataDir), `${JSON.stringify(note)}\n`).catch(() => {});
}
