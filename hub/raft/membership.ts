import * as z from "zod";
import { NODE_ID_PATTERN } from "../../shared/vocabulary.ts";
import { hashSecret } from "../auth/secrets.ts";
import type { LocalValues } from "../store/local-values.ts";

/** What a hub needs to run its etcd. It is kept on that hub alone. */
export const Membership = z.object({
  node_id: z.string().regex(NODE_ID_PATTERN),
  /** Empty until the first hub's etcd has founded the cluster. */
  etcd_id: z.string(),
  address: z.string(),
  raft_port: z.int(),
  /** The other members' etcd URLs when it joined. Afterwards etcd knows them itself. */
  peers: z.array(z.string()),
  /** etcd has a CA of its own, so that replacing the fleet key does not disturb it. */
  ca: z.object({ key: z.string(), certificate: z.string() }),
});
export type Membership = z.infer<typeof Membership>;

export function savedMembership(local: LocalValues): Membership | null {
  const saved = local.get("raft_membership");
  return saved ? Membership.parse(JSON.parse(saved)) : null;
}

/** By this, members know each other's requests. */
export const memberSecretOf = ({ ca }: Membership): string => hashSecret(`member secret\n${ca.key}`);
