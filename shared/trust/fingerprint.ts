import { createHash, type KeyObject } from "node:crypto";

/** SHA-256 of a public key, in hex. It names the key, so it outlives any one certificate. */
export function fingerprintOf(publicKey: KeyObject): string {
  return createHash("sha256")
    .update(publicKey.export({ type: "spki", format: "der" }))
    .digest("hex");
}
