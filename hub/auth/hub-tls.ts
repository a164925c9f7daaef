import { createPrivateKey, X509Certificate } from "node:crypto";
import { isIP } from "node:net";
import { domainToASCII } from "node:url";
import { type Clock, EARLIEST_REAL_TIME_MS } from "../../shared/clock.ts";
import { readTextIfPresent, writeFileDurably } from "../../shared/files.ts";
import type { DataPaths } from "../data-dir.ts";
import { ALWAYS_VALID, type Authority } from "./authority.ts";
import type { Validity } from "./certificates.ts";

const DAY_MS = 24 * 3600 * 1000;
// Apple's systems refuse a server certificate that lasts more than 825 days, whoever signed it.
const LIFETIME_MS = 800 * DAY_MS;
const BACKDATED_MS = 7 * DAY_MS;
// Generous, since a hub without a clock battery may be months behind its visitors.
const RENEWED_BEFORE_MS = 200 * DAY_MS;

/** In PEM. `cert` is the hub's certificate followed by the fleet CA's. */
export interface TlsIdentity {
  key: string;
  cert: string;
}

interface HubTlsOptions {
  authority: Authority;
  paths: DataPaths;
  clock: Clock;
  hosts: readonly string[];
}

/** The kept identity for as long as it serves, since a browser's exception holds for one certificate. */
export async function hubTlsIdentity({
  authority,
  paths,
  clock,
  hosts,
}: HubTlsOptions): Promise<TlsIdentity> {
  const names = certifiableNames(hosts);
  const kept = splitPem((await readTextIfPresent(paths.hubCertificate)) ?? "");
  if (kept.cert.endsWith(authority.certificate) && stillServes(kept, names, clock.now())) return kept;
  const { key, certificate } = await authority.certifyHub(names, validityFrom(clock.now()));
  await writeFileDurably(paths.hubCertificate, key + certificate);
  return { key, cert: certificate };
}

/** A machine's name may be any text, but a certificate holds only addresses and ASCII host names. */
function certifiableNames(hosts: readonly string[]): string[] {
  const names = hosts
    .map((host) => host.replace(/^\[|\]$|%.*$|\.$/g, ""))
    // This also writes IPv6 in hex alone: the library misreads a dotted tail such as ::ffff:127.0.0.1.
    .map((host) => (isIP(host) === 6 ? domainToASCII(`[${host}]`).slice(1, -1) : domainToASCII(host)))
    .filter((host) => isIP(host) || /^[\w-]+(\.[\w-]+)*$/.test(host));
  return names.length > 0 ? [...new Set(names)] : ["localhost"];
}

function splitPem(text: string): TlsIdentity {
  const start = Math.max(0, text.indexOf("-----BEGIN CERTIFICATE-----"));
  return { key: text.slice(0, start), cert: text.slice(start) };
}

function validityFrom(nowMs: number): Validity {
  if (nowMs < EARLIEST_REAL_TIME_MS) return ALWAYS_VALID;
  return { notBefore: new Date(nowMs - BACKDATED_MS), notAfter: new Date(nowMs + LIFETIME_MS) };
}

function stillServes({ key, cert }: TlsIdentity, names: string[], nowMs: number): boolean {
  let leaf: X509Certificate;
  try {
    leaf = new X509Certificate(cert);
    if (!leaf.checkPrivateKey(createPrivateKey(key))) return false;
  } catch {
    return false;
  }
  const covers = (name: string): unknown =>
    isIP(name) ? leaf.checkIP(name) : leaf.checkHost(name, { subject: "never" });
  const [fromMs, toMs] = [Date.parse(leaf.validFrom), Date.parse(leaf.validTo)];
  const wasIssuedWithoutClock = toMs === ALWAYS_VALID.notAfter.getTime();
  const datesServe = wasIssuedWithoutClock
    ? nowMs < EARLIEST_REAL_TIME_MS
    : fromMs <= nowMs && nowMs < toMs - RENEWED_BEFORE_MS;
  return datesServe && names.every(covers);
}
