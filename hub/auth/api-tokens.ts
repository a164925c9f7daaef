import { type Clock, timestamp } from "../../shared/clock.ts";
import { newToken } from "../../shared/trust/token.ts";
import type { ApiToken, CreatedApiToken, Identity } from "../api/contract/access.ts";
import { type Page, type PageQuery, pageOf } from "../api/contract/route.ts";
import { Refusal } from "../errors.ts";
import type { Collection } from "../store/collection.ts";
import type { Store } from "../store/store.ts";
import type { Transaction } from "../store/transaction.ts";
import { type Actor, type Audit, actorLabel } from "./audit.ts";
import type { Authority } from "./authority.ts";
import { deleteAll, EXPIRED_TOKENS_KEPT_MS, hasExpired, mayBeForgotten } from "./expiry.ts";
import { hashSecret } from "./secrets.ts";

type ApiTokenRecord = ApiToken & { hash: string };
type NewApiToken = Pick<ApiToken, "name" | "role"> & { expires_in_s?: number };

export const apiTokenRecords: Collection<ApiTokenRecord, "hash"> = {
  name: "api_tokens",
  kept: "memory",
  indexes: { hash: (token) => [token.hash] },
};

const viewOf = ({ hash: _, ...token }: ApiTokenRecord): ApiToken => token;

export class ApiTokens {
  constructor(private readonly deps: { store: Store; clock: Clock; audit: Audit; authority: Authority }) {}

  inspect(text: string): { valid: true; identity: Identity } | { valid: false; reason: string } {
    const [token] = this.deps.store.find(apiTokenRecords, "hash", hashSecret(text));
    if (!token && text.startsWith("pif-join-"))
      return { valid: false, reason: "This is a join token, which only enrols a Pi. Use an API token." };
    if (!token) {
      const reason = "This hub does not know the API token. Check that it is whole and has not been revoked.";
      return { valid: false, reason };
    }
    if (hasExpired(token, this.deps.clock))
      return {
        valid: false,
        reason: `The API token expired at ${token.expires_at}. Ask an admin for a new one.`,
      };
    return { valid: true, identity: { kind: "api_token", id: token.id, name: token.name, role: token.role } };
  }

  list(query: PageQuery): Page<ApiToken> {
    const all = this.deps.store.all(apiTokenRecords).sort((a, b) => a.id - b.id);
    return pageOf(all, query, viewOf);
  }

  create(actor: Actor, wanted: NewApiToken): Promise<CreatedApiToken> {
    const token = newToken("api", this.deps.authority.fingerprint);
    return this.deps.store.transact((tx) => ({ ...this.add(tx, actor, wanted, hashSecret(token)), token }));
  }

  /** For a token that was made elsewhere, such as on another member of the cluster. */
  add(tx: Transaction, actor: Actor, { name, role, expires_in_s }: NewApiToken, hash: string): ApiToken {
    const { clock, audit } = this.deps;
    const id = tx.nextId(apiTokenRecords);
    const expires_at = expires_in_s === undefined ? null : timestamp(clock, expires_in_s);
    const view = { id, name, role, created_by: actorLabel(actor), created_at: timestamp(clock), expires_at };
    tx.put(apiTokenRecords, id, { ...view, hash });
    audit.record(tx, actor, "api_token.create", name, { id, role, expires_at });
    return view;
  }

  revoke(actor: Actor, id: number): Promise<void> {
    return this.deps.store.transact((tx) => {
      const token = tx.get(apiTokenRecords, id);
      if (!token)
        throw new Refusal("not_found", `There is no API token ${id}. GET /api/v1/api-tokens lists them.`);
      tx.delete(apiTokenRecords, id);
      this.deps.audit.record(tx, actor, "api_token.revoke", token.name, { id });
    });
  }

  prune(): Promise<void> {
    const { store, clock } = this.deps;
    const old = store
      .all(apiTokenRecords)
      .filter((token) => mayBeForgotten(token, clock, EXPIRED_TOKENS_KEPT_MS));
    return deleteAll(
      store,
      apiTokenRecords,
      old.map((token) => token.id),
    );
  }
}
