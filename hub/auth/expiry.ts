import { type Clock, nowAsOf } from "../../shared/clock.ts";
import type { Collection, Key } from "../store/collection.ts";
import type { Store } from "../store/store.ts";
import { MAX_TRANSACTION_RECORDS } from "../store/transaction.ts";

interface Expiring {
  expires_at: string | null;
  created_at?: string;
}

/** Expired tokens are kept this long, so that whoever offers one can be told what is wrong with it. */
export const EXPIRED_TOKENS_KEPT_MS = 7 * 24 * 3600 * 1000;

export function hasExpired({ expires_at }: Expiring, clock: Clock): boolean {
  return expires_at !== null && Date.parse(expires_at) <= clock.now();
}

/** What only a jump of the clock has expired is kept, and works again once the clock is put right. */
export function mayBeForgotten({ expires_at, created_at }: Expiring, clock: Clock, keptMs = 0): boolean {
  return expires_at !== null && Date.parse(expires_at) + keptMs <= nowAsOf(clock, created_at ?? expires_at);
}

export async function deleteAll(store: Store, collection: Collection<unknown>, keys: Key[]): Promise<void> {
  for (let start = 0; start < keys.length; start += MAX_TRANSACTION_RECORDS) {
    await store.transact((tx) => {
      for (const key of keys.slice(start, start + MAX_TRANSACTION_RECORDS)) tx.delete(collection, key);
    });
  }
}
