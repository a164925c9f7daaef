import { accessSync, constants, mkdirSync, rmSync } from "node:fs";
import { codeOf, messageOf, UsageError } from "../../shared/errors.ts";
import type { Logger } from "../../shared/log.ts";
import { dataPaths } from "../data-dir.ts";
import { Blobs } from "./blobs.ts";
import type { Collection } from "./collection.ts";
import { lockDataDir, openDatabase } from "./database-file.ts";
import { LocalValues } from "./local-values.ts";
import { Replica } from "./replica.ts";
import type { Sqlite } from "./sqlite.ts";
import { localCommitLog, Store } from "./store.ts";

export interface Storage {
  store: Store;
  blobs: Blobs;
  local: LocalValues;
  close(): Promise<void>;
}

/** Makes the directory if need be, and holds it until the returned function is called. */
export function takeDataDir(dataDir: string): () => void {
  try {
    mkdirSync(dataDir, { recursive: true, mode: 0o700 });
    accessSync(dataDir, constants.W_OK);
  } catch (error) {
    throw new UsageError(
      `Cannot write to ${dataDir} (${codeOf(error)}). Give --data-dir a directory that this user can write.`,
    );
  }
  return lockDataDir(dataPaths(dataDir).lock, dataDir);
}

export function openStorage(
  dataDir: string,
  collections: readonly Collection<unknown>[],
  log: Logger,
): Storage {
  const paths = dataPaths(dataDir);
  const unlock = takeDataDir(dataDir);
  let db: Sqlite | undefined;
  const release = (): void => {
    db?.close();
    unlock();
  };
  try {
    db = openDatabase(paths.database);
    const replica = new Replica(db, collections, (error) =>
      log.error("A store listener failed", { error: messageOf(error) }),
    );
    replica.load();
    rmSync(paths.scratch, { recursive: true, force: true });
    const store = new Store(replica, localCommitLog(replica));
    const close = async (): Promise<void> => {
      await store.close();
      try {
        db?.exec("PRAGMA wal_checkpoint(TRUNCATE)");
      } finally {
        release();
      }
    };
    return { store, blobs: new Blobs(paths.blobs), local: new LocalValues(db), close };
  } catch (error) {
    release();
    throw error;
  }
}
