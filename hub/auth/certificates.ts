// Import this file only with import(): the library costs megabytes, and a hub rarely issues anything.
import "reflect-metadata";
import { createPrivateKey, KeyObject, webcrypto } from "node:crypto";
import { isIP } from "node:net";
import * as x509 from "@peculiar/x509";
import { fingerprintOf } from "../../shared/trust/fingerprint.ts";
import { HUB_SUBJECT_UNIT } from "../../shared/trust/hub-certificate.ts";

const ALGORITHM = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };

/** Both in PEM. */
export interface CertifiedKey {
  key: string;
  certificate: string;
}

export interface Validity {
  notBefore: Date;
  notAfter: Date;
}

const newKeys = (): Promise<webcrypto.CryptoKeyPair> =>
  webcrypto.subtle.generateKey(ALGORITHM, true, ["sign", "verify"]);

function inPem(keys: webcrypto.CryptoKeyPair, certificate: x509.X509Certificate): CertifiedKey {
  return {
    key: KeyObject.from(keys.privateKey).export({ type: "pkcs8", format: "pem" }).toString(),
    certificate: `${certificate.toString("pem")}\n`,
  };
}

export async function createFleetCa(validity: Validity): Promise<CertifiedKey> {
  const keys = await newKeys();
  // A browser that trusts two fleets, or one before and after a rotation, tells them apart by name.
  const shortFingerprint = fingerprintOf(KeyObject.from(keys.publicKey)).slice(0, 12);
  const certificate = await x509.X509CertificateGenerator.createSelfSigned({
    name: `O=pi-fleet, CN=pi-fleet CA ${shortFingerprint}`,
    ...validity,
    keys,
    signingAlgorithm: ALGORITHM,
    extensions: [
      new x509.BasicConstraintsExtension(true, 0, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign | x509.KeyUsageFlags.cRLSign, true),
      await x509.SubjectKeyIdentifierExtension.create(keys.publicKey),
    ],
  });
  return inPem(keys, certificate);
}

type Certify = (ca: CertifiedKey, hosts: readonly string[], validity: Validity) => Promise<CertifiedKey>;

const { serverAuth, clientAuth } = x509.ExtendedKeyUsage;

export const createHubCertificate: Certify = (...terms) =>
  createLeaf(`O=pi-fleet, ${HUB_SUBJECT_UNIT}, CN=pi-controller`, [serverAuth], ...terms);

/** For a member's etcd, which is a client too: of its peers, and of itself. */
export const createMemberCertificate: Certify = (...terms) =>
  createLeaf("O=pi-fleet, CN=etcd", [serverAuth, clientAuth], ...terms);

async function createLeaf(
  subject: string,
  usages: x509.ExtendedKeyUsage[],
  fleetCa: CertifiedKey,
  hosts: readonly string[],
  validity: Validity,
): Promise<CertifiedKey> {
  const keys = await newKeys();
  const issuer = new x509.X509Certificate(fleetCa.certificate);
  const fleetKey = createPrivateKey(fleetCa.key).export({ type: "pkcs8", format: "der" });
  const certificate = await x509.X509CertificateGenerator.create({
    subject,
    issuer: issuer.subjectName,
    ...validity,
    publicKey: keys.publicKey,
    signingKey: await webcrypto.subtle.importKey("pkcs8", fleetKey, ALGORITHM, false, ["sign"]),
    signingAlgorithm: ALGORITHM,
    extensions: [
      new x509.BasicConstraintsExtension(false, undefined, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true),
      new x509.ExtendedKeyUsageExtension(usages),
      new x509.SubjectAlternativeNameExtension(
        hosts.map((value) => ({ type: isIP(value) ? "ip" : "dns", value })),
      ),
      await x509.SubjectKeyIdentifierExtension.create(keys.publicKey),
      await x509.AuthorityKeyIdentifierExtension.create(issuer.publicKey),
    ],
  });
  return inPem(keys, certificate);
}
