import { UsageError } from "../../shared/errors.ts";
import { RESTORE } from "./database-file.ts";

/** A column that was selected with `asBytes`. */
export type StoredText = ArrayBuffer | Uint8Array;

const UTF_8 = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });

/** SQLite's own check does not look inside a value, and libsql aborts the process on text that is not UTF-8. */
export const asBytes = (...columns: string[]): string =>
  columns.map((column) => `CAST(${column} AS BLOB) AS ${column}_bytes`).join(", ");

export const textOf = (stored: StoredText): string => unlessDamaged(() => UTF_8.decode(stored));

export const jsonOf = (stored: StoredText): unknown => unlessDamaged(() => JSON.parse(UTF_8.decode(stored)));

function unlessDamaged<T>(read: () => T): T {
  try {
    return read();
  } catch {
    // The parser's message would quote the record, which may hold a key.
    throw new UsageError(`The hub's database is damaged: a record cannot be read. ${RESTORE}`);
  }
}
