import { randomBytes } from "node:crypto";
import { mkdir, open, rm } from "node:fs/promises";
import { join } from "node:path";
import type { Readable } from "node:stream";
import { messageOf } from "../../shared/errors.ts";
import type { DataPaths } from "../data-dir.ts";
import { Refusal } from "../errors.ts";
import { Blobs } from "./blobs.ts";
import { CHECK_DISK, isDiskFault } from "./disk-faults.ts";
import { Sqlite, snapshotDatabase } from "./sqlite.ts";

/** A backup is one SQLite file: a snapshot of the database, plus the blobs in the table `backup_blobs`. */
export async function createBackup(paths: DataPaths): Promise<{ content: Readable; bytes: number }> {
  await mkdir(paths.scratch, { recursive: true, mode: 0o700 });
  const path = join(paths.scratch, `backup-${randomBytes(4).toString("hex")}.db`);
  try {
    await snapshotDatabase(paths.database, path);
    await addBlobs(path, new Blobs(paths.blobs));
    const file = await open(path);
    return { bytes: (await file.stat()).size, content: file.createReadStream() };
  } catch (error) {
    if (!isDiskFault(error)) throw error;
    throw new Refusal(
      "unavailable",
      `The hub cannot write the backup, which needs as much room as its data: ${messageOf(error)}. ${CHECK_DISK}`,
    );
  } finally {
    // The open handle keeps it readable, and no copy of the fleet key is left behind.
    await rm(path, { force: true });
  }
}

async function addBlobs(path: string, blobs: Blobs): Promise<void> {
  const db = new Sqlite(path);
  try {
    db.exec(`PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;
      CREATE TABLE backup_blobs (name TEXT NOT NULL, part INTEGER NOT NULL, bytes BLOB NOT NULL, PRIMARY KEY (name, part))`);
    for (const name of await blobs.names()) {
      let part = 0;
      for await (const chunk of (await blobs.read(name)) ?? []) {
        db.run("INSERT INTO backup_blobs VALUES (?, ?, ?)", [name, part++, chunk]);
      }
    }
  } finally {
    db.close();
  }
}
