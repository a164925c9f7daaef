import { type DnsRecord, type Message, message, type Question, rawData } from "./message.ts";

/** RFC 6762 §17: within an Ethernet frame, with room left for the headers of a tunnel. */
const MAX_QUERY_BYTES = 1400;
const HEADER_BYTES = 12;
/** The name's first length byte and its last, the type and the class. */
const QUESTION_OVERHEAD_BYTES = 6;
/** Those, the TTL and the length of the data. */
const RECORD_OVERHEAD_BYTES = 12;
/** RFC 6762 §5.2: one second between the first two queries, then doubling, up to an hour. */
const FIRST_INTERVAL_MS = 1000;
const MAX_INTERVAL_MS = 3_600_000;

/** When a standing question is next asked. */
export class Backoff {
  timesAsked = 0;

  constructor(public dueAt: number) {}

  /** Whether to ask now. If so, the next time is set. */
  take(now: number): boolean {
    if (now < this.dueAt) return false;
    this.dueAt = now + Math.min(MAX_INTERVAL_MS, FIRST_INTERVAL_MS * 2 ** this.timesAsked++);
    return true;
  }
}

/**
 * Packs questions together (RFC 6762 §5.3). Known answers that do not fit follow in packets with no question,
 * and each packet but the last has the TC bit (§7.2).
 */
export function packQueries(
  questions: Question[],
  knownAnswers: (question: Question) => DnsRecord[],
): Message[] {
  const questionBytes = ({ name }: Question): number => Buffer.byteLength(name) + QUESTION_OVERHEAD_BYTES;
  // There may be thousands of pointers, so they are measured without being encoded.
  const dataBytes = (record: DnsRecord): number =>
    record.type === "PTR" ? Buffer.byteLength(record.data) + 2 : rawData(record).length;
  const recordBytes = (record: DnsRecord): number =>
    Buffer.byteLength(record.name) + RECORD_OVERHEAD_BYTES + dataBytes(record);

  return split(questions, questionBytes, 0).flatMap((asked) => {
    const usedBytes = asked.reduce((sum, question) => sum + questionBytes(question), 0);
    const known = asked
      .flatMap(knownAnswers)
      .filter((one) => HEADER_BYTES + recordBytes(one) <= MAX_QUERY_BYTES);
    const parts = known.length > 0 ? split(known, recordBytes, usedBytes) : [[]];
    return parts.map((answers, index) =>
      message("query", { questions: index === 0 ? asked : [], answers, truncated: index < parts.length - 1 }),
    );
  });
}

function split<T>(items: T[], bytesOf: (item: T) => number, usedInFirst: number): T[][] {
  const parts: T[][] = items.length > 0 ? [[]] : [];
  let used = HEADER_BYTES + usedInFirst;
  for (const item of items) {
    const bytes = bytesOf(item);
    if (used + bytes > MAX_QUERY_BYTES) {
      parts.push([]);
      used = HEADER_BYTES;
    }
    parts.at(-1)?.push(item);
    used += bytes;
  }
  return parts;
}
