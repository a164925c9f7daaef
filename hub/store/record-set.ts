import type { Collection } from "./collection.ts";

/** One collection's records in memory, with their indexes. */
export class RecordSet {
  readonly records = new Map<string, unknown>();
  // Nearly every value belongs to one record, and a bare key is far smaller than a set of one.
  private readonly keysByEntry = new Map<string, string | Set<string>>();

  constructor(private readonly collection: Collection<unknown>) {}

  /** A null value is kept, to hide the record of a lower layer. */
  set(key: string, value: unknown): void {
    this.unindex(key);
    this.records.set(key, value);
    for (const entry of this.entriesOf(value)) {
      const keys = this.keysByEntry.get(entry) ?? key;
      if (typeof keys !== "string") keys.add(key);
      else this.keysByEntry.set(entry, keys === key ? key : new Set([keys, key]));
    }
  }

  delete(key: string): void {
    this.unindex(key);
    this.records.delete(key);
  }

  keysWith(index: string, value: string): string[] {
    const keys = this.keysByEntry.get(`${index}:${value}`) ?? [];
    return typeof keys === "string" ? [keys] : [...keys];
  }

  private unindex(key: string): void {
    for (const entry of this.entriesOf(this.records.get(key))) {
      const keys = this.keysByEntry.get(entry);
      if (typeof keys === "object" && keys.size > 1) keys.delete(key);
      else if (keys === key || (typeof keys === "object" && keys.has(key))) this.keysByEntry.delete(entry);
    }
  }

  private entriesOf(record: unknown): string[] {
    if (record === null || record === undefined) return [];
    return Object.entries(this.collection.indexes ?? {}).flatMap(([index, valuesOf]) =>
      valuesOf(record).flatMap((value) => (value === null ? [] : `${index}:${value}`)),
    );
  }
}
