import { createHash } from "node:crypto";
import type { Collection } from "../store/collection.ts";

/** What must be used again, and so cannot be hashed. No list, event or audit entry includes it. */
export const secrets: Collection<{ value: string }> = { name: "secrets", kept: "memory" };

/** For random secrets only. They are too long to guess, so a fast, unsalted hash is enough. */
export function hashSecret(secret: string): string {
  return createHash("sha256").update(secret.trim()).digest("hex");
}
