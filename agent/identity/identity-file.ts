import { mkdir, rm } from "node:fs/promises";
import { join } from "node:path";
import * as z from "zod/mini";
import { messageOf, UsageError } from "../../shared/errors.ts";
import { readTextIfPresent, writeFileDurably } from "../../shared/files.ts";
import type { Logger } from "../../shared/log.ts";
import { NODE_ID_PATTERN } from "../../shared/vocabulary.ts";

export const IDENTITY_VERSION = 1;

const hex256 = z.string().check(z.regex(/^[0-9a-f]{64}$/));

const IdentityRecord = z.object({
  version: z.literal(IDENTITY_VERSION),
  /** The Ed25519 private key. */
  key_seed: hex256,
  node_id: z.string().check(z.regex(NODE_ID_PATTERN)),
  /** The machine that made the key. */
  serial_number: z.nullable(z.string()),
  mac_addresses: z.array(z.string()),
  /** The fingerprint of the fleet key that this agent obeys. */
  pin: z.nullable(hex256),
  /** Whether the pinned fleet has ever approved this agent. From then on no token moves the pin. */
  enrolled: z.boolean(),
  member_urls: z.array(z.string()),
});
export type IdentityRecord = z.infer<typeof IdentityRecord>;

/** The identity on disk. It is kept twice, since SD cards truncate files even after a sync. */
export class IdentityFile {
  private readonly path: string;
  private readonly copyPath: string;

  constructor(
    private readonly dataDir: string,
    private readonly log: Logger,
  ) {
    this.path = join(dataDir, "identity.json");
    this.copyPath = join(dataDir, "identity.copy.json");
  }

  /** `record` is null before the first start. `copies` are what each file holds. */
  async read(): Promise<{ record: IdentityRecord | null; copies: (IdentityRecord | undefined)[] }> {
    const [first, second] = [await readCopy(this.path), await readCopy(this.copyPath)];
    const record = first.record ?? second.record ?? null;
    const problem = first.problem ?? second.problem;
    if (!record && problem) {
      // Starting afresh would drop the pin, and trust whichever hub answers next.
      throw new UsageError(
        `Cannot read this agent's identity in ${this.dataDir}: ${problem}. Restore the file and check its owner, or run "pi-agent reset" and enrol again.`,
      );
    }
    return { record, copies: [first.record, second.record] };
  }

  /** Null before the first start. Mends whichever copy is damaged or behind. */
  async load(): Promise<IdentityRecord | null> {
    const { record, copies } = await this.read();
    if (!record) return null;
    if (!copies[0]) this.log.warn("Using the identity's second copy", { unusable: this.path });
    if (JSON.stringify(copies[0]) !== JSON.stringify(copies[1])) {
      await this.save(record).catch((error) =>
        this.log.warn("Cannot mend the identity's files", { cause: messageOf(error) }),
      );
    }
    return record;
  }

  async save(record: IdentityRecord): Promise<void> {
    const text = `${JSON.stringify(record, null, 2)}\n`;
    await mkdir(this.dataDir, { recursive: true, mode: 0o700 });
    await writeFileDurably(this.path, text);
    await writeFileDurably(this.copyPath, text).catch((error) =>
      this.log.warn("Cannot write the identity's second copy", { cause: messageOf(error) }),
    );
  }

  async remove(): Promise<void> {
    await rm(this.copyPath, { force: true });
    await rm(this.path, { force: true });
  }
}

async function readCopy(path: string): Promise<{ record?: IdentityRecord; problem?: string }> {
  let text: string | null;
  try {
    text = await readTextIfPresent(path);
  } catch (error) {
    return { problem: messageOf(error) };
  }
  if (text === null) return {};
  let json: { version?: unknown } | null;
  try {
    json = JSON.parse(text);
  } catch {
    // The parser's message would quote the key.
    return { problem: `${path} is damaged` };
  }
  if (typeof json?.version === "number" && json.version > IDENTITY_VERSION) {
    throw new UsageError(
      `${path} was written by a newer pi-agent (format ${json.version}; this one reads ${IDENTITY_VERSION}). Install that version again.`,
    );
  }
  const parsed = IdentityRecord.safeParse(json);
  return parsed.success ? { record: parsed.data } : { problem: `${path} is damaged` };
}
