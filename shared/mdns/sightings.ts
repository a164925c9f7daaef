import type { Cache, Entry } from "./cache.ts";
import { isOnLink, type Link } from "./links.ts";
import type { Question } from "./message.ts";
import { fromTxt } from "./txt.ts";

interface Whereabouts {
  /** Such as `raspberrypi.local`. */
  host: string;
  /** IPv4, never empty. The sender's own comes first, then others on the link. Any peer can claim any address. */
  addresses: string[];
  /** Our interface. What is heard on two interfaces is seen, and gone, on each. */
  interface: string;
  /** The address that the SRV record, or for a host the A record, came from. */
  source: string;
}

export interface HostSighting extends Whereabouts {
  kind: "host";
}

export interface ServiceSighting extends Whereabouts {
  kind: "service";
  /** Such as `raspberrypi [dc:a6:32:01:02:03]`. */
  instance: string;
  /** As the browser was given it. */
  type: string;
  port: number;
  /** Keys are in lower case. A key with no value has the empty string. */
  txt: Record<string, string>;
}

export type Sighting = HostSighting | ServiceSighting;

/** A service instance by its full name, and that name's two parts. */
export interface Instance {
  name: string;
  label: string;
  type: string;
  typeName: string;
}

export function resolveHost(cache: Cache, link: Link, host: string, sender?: string): HostSighting | null {
  const entries = current(cache, { name: host, type: "A" });
  const source = sender ?? entries.at(-1)?.source;
  const rank = (address: string): number => (address === source ? 0 : isOnLink(link, address) ? 1 : 2);
  const addresses = entries
    .flatMap(({ record }) => (record.type === "A" ? record.data : []))
    .sort((a, b) => rank(a) - rank(b) || (a < b ? -1 : 1));
  return source && addresses.length > 0
    ? { kind: "host", host, addresses, interface: link.name, source }
    : null;
}

/** RFC 6763 §5: from an instance to its port, addresses and TXT data, and what is still to be asked for. */
export function resolveService(
  cache: Cache,
  link: Link,
  { name, label, type }: Instance,
): { sighting: ServiceSighting | null; missing: Question[] } {
  const srv = current(cache, { name, type: "SRV" }).at(-1);
  const txt = current(cache, { name, type: "TXT" }).at(-1)?.record;
  const missing: Question[] = txt ? [] : [{ name, type: "TXT" }];
  if (srv?.record.type !== "SRV") return { sighting: null, missing: [{ name, type: "SRV" }, ...missing] };
  const { target, port } = srv.record.data;
  const host = resolveHost(cache, link, target, srv.source);
  if (!host) return { sighting: null, missing: [{ name: target, type: "A" }, ...missing] };
  const fields = fromTxt(txt?.type === "TXT" ? txt.data : []);
  return { sighting: { ...host, kind: "service", instance: label, type, port, txt: fields }, missing };
}

/** Withdrawn records count only until something replaces them. */
function current(cache: Cache, question: Question): Entry[] {
  const all = cache.find(question);
  const alive = all.filter(({ isWithdrawn }) => !isWithdrawn);
  return alive.length > 0 ? alive : all;
}
