import { createPublicKey, type KeyObject, sign, verify } from "node:crypto";
import type { TLSSocket } from "node:tls";
import { fingerprintOf } from "./fingerprint.ts";

/** Only the two ends of one TLS session know this value, so a signature over it cannot be relayed. */
function sessionValue(socket: TLSSocket): Buffer {
  return socket.exportKeyingMaterial(32, "EXPORTER-pi-fleet-agent", Buffer.from("hello"));
}

const importKey = (publicKey: string): KeyObject =>
  createPublicKey({ key: { kty: "OKP", crv: "Ed25519", x: publicKey }, format: "jwk" });

/** The form that a hello carries: the raw Ed25519 key in base64url. */
export function publicKeyOf(privateKey: KeyObject): string {
  return createPublicKey(privateKey)
    .export({ type: "spki", format: "der" })
    .subarray(-32)
    .toString("base64url");
}

export function agentFingerprint(publicKey: string): string {
  return fingerprintOf(importKey(publicKey));
}

export function signSession(socket: TLSSocket, privateKey: KeyObject): string {
  return sign(null, sessionValue(socket), privateKey).toString("base64url");
}

export function verifySession(socket: TLSSocket, publicKey: string, signature: string): boolean {
  try {
    return verify(null, sessionValue(socket), importKey(publicKey), Buffer.from(signature, "base64url"));
  } catch {
    return false;
  }
}
