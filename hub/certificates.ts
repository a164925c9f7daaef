import { createHash, X509Certificate } from "node:crypto";
import { createSecureContext, type SecureContext } from "node:tls";
import { messageOf, UsageError } from "../shared/errors.ts";
import { readTextFile } from "../shared/settings/index.ts";
import type { ServerSettings } from "./settings.ts";

export interface TlsIdentity {
  key: string;
  cert: string;
}

/** What the hub presents. Agents always end up with `fleetContext`, in a tunnel if the ports present another. */
export interface Certificates {
  presented: TlsIdentity;
  presentsFleetCertificate: boolean;
  fleetContext: SecureContext;
}

export function certificatesOf(fleet: TlsIdentity, own: TlsIdentity | null): Certificates {
  // The fleet's chain is whole. Without an empty list, Node would read every public CA into memory.
  const lean = { ...fleet, ca: [] };
  return {
    presented: own ?? lean,
    presentsFleetCertificate: own === null,
    fleetContext: createSecureContext(lean),
  };
}

export function certificateSha256({ cert }: TlsIdentity): string {
  return createHash("sha256").update(new X509Certificate(cert).raw).digest("hex");
}

/** The operator's certificate, or null if none is set. */
export async function readOwnCertificate({ tls_cert, tls_key }: ServerSettings): Promise<TlsIdentity | null> {
  if (!tls_cert && !tls_key) return null;
  if (!tls_cert || !tls_key)
    throw new UsageError("--tls-cert and --tls-key go together. Give both, or neither.");
  const identity = {
    cert: await readTextFile(tls_cert, "--tls-cert"),
    key: await readTextFile(tls_key, "--tls-key"),
  };
  try {
    createSecureContext(identity);
    certificateSha256(identity);
    if (!identity.key.trim()) throw new Error("the key is empty");
    return identity;
  } catch (error) {
    throw new UsageError(
      `${tls_cert} and ${tls_key} cannot be used: ${messageOf(error)}. Give a PEM certificate and its own key, with no passphrase.`,
    );
  }
}
