import { fold } from "./names.ts";

/** RFC 6762 §3. */
export const MDNS_GROUP = "224.0.0.251";
export const MDNS_PORT = 5353;

export type DnsRecord = {
  name: string;
  /** In seconds. Zero is a goodbye (RFC 6762 §10.1). */
  ttl: number;
  /** RFC 6762 §10.2: the sender owns every record of this name and type. */
  flush: boolean;
} & (
  | { type: "A"; data: string }
  | { type: "PTR"; data: string }
  | { type: "TXT"; data: string[] }
  | { type: "SRV"; data: { priority: number; weight: number; port: number; target: string } }
  | { type: "NSEC"; data: { nextDomain: string; rrtypes: string[] } }
);

export interface Question {
  name: string;
  type: string;
  /** RFC 6762 §5.4, the QU bit. We never set it: on a shared port, another program may get the reply (§15.1). */
  unicast?: boolean;
}

export interface Message {
  kind: "query" | "response";
  id: number;
  /** RFC 6762 §18.5: more known answers follow. */
  truncated: boolean;
  questions: Question[];
  answers: DnsRecord[];
  authorities: DnsRecord[];
  additionals: DnsRecord[];
}

export function message(kind: Message["kind"], parts: Partial<Message>): Message {
  const empty = { id: 0, truncated: false, questions: [], answers: [], authorities: [], additionals: [] };
  return { ...empty, ...parts, kind };
}

/** Equal for records of one name and type, and for the question that asks for them. */
export function setKey({ name, type }: Question): string {
  return `${type} ${fold(name)}`;
}

/** Equal for records that differ at most in TTL and cache-flush bit. */
export function recordKey(record: DnsRecord): string {
  return `${setKey(record)} ${JSON.stringify(comparableData(record))}`;
}

function comparableData({ type, data }: DnsRecord): unknown {
  if (type === "PTR") return fold(data);
  if (type === "SRV") return [data.priority, data.weight, data.port, fold(data.target)];
  return type === "NSEC" ? [...data.rrtypes].sort() : data;
}

/** The data as it is sent, uncompressed. Empty for NSEC, which is neither probed for nor a known answer. */
export function rawData({ type, data }: DnsRecord): Buffer {
  switch (type) {
    case "A":
      return Buffer.from(data.split(".").map(Number));
    case "PTR":
      return rawName(data);
    case "TXT":
      return lengthPrefixed(data);
    case "SRV": {
      const numbers = [data.priority, data.weight, data.port].flatMap((value) => [value >> 8, value & 0xff]);
      return Buffer.concat([Buffer.from(numbers), rawName(data.target)]);
    }
    case "NSEC":
      return Buffer.alloc(0);
  }
}

function rawName(name: string): Buffer {
  return lengthPrefixed([...name.split("."), ""]);
}

function lengthPrefixed(texts: string[]): Buffer {
  return Buffer.concat(texts.flatMap((text) => [Buffer.of(Buffer.byteLength(text)), Buffer.from(text)]));
}
