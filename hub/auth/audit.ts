import { type Clock, timestamp } from "../../shared/clock.ts";
import type { AuditEntry } from "../api/contract/access.ts";
import type { Page, PageQuery } from "../api/contract/route.ts";
import { type Collection, sortableKey } from "../store/collection.ts";
import type { Store } from "../store/store.ts";
import type { Transaction } from "../store/transaction.ts";

export const auditEntries: Collection<AuditEntry> = { name: "audit", kept: "disk" };

const MAX_AUDIT_ENTRIES = 100_000;

/** Who made a change: a caller's identity, an agent, or the hub itself. */
export interface Actor {
  kind: "user" | "api_token" | "agent" | "hub";
  name: string;
}

export const THE_HUB: Actor = { kind: "hub", name: "" };

/** `user:ada`, `api_token:backup`, `hub`. */
export const actorLabel = ({ kind, name }: Actor): string => (name ? `${kind}:${name}` : kind);

export class Audit {
  constructor(
    private readonly store: Store,
    private readonly clock: Clock,
  ) {}

  /** Part of the change's own transaction, where it takes three records. `details` must hold no secret. */
  record(
    tx: Transaction,
    actor: Actor,
    action: string,
    target: string,
    details: AuditEntry["details"] = {},
  ): void {
    const id = tx.nextId(auditEntries);
    const entry = { id, time: timestamp(this.clock), actor: actorLabel(actor), action, target, details };
    tx.put(auditEntries, sortableKey(id), entry);
    if (id > MAX_AUDIT_ENTRIES) tx.delete(auditEntries, sortableKey(id - MAX_AUDIT_ENTRIES));
  }

  list({ limit, offset }: PageQuery): Page<AuditEntry> {
    const data = this.store.range(auditEntries, { descending: true, limit, offset });
    return { data, total: this.store.count(auditEntries), limit, offset };
  }
}
