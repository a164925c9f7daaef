import { UsageError } from "../../../shared/errors.ts";
import { readTextFile } from "../../../shared/settings/index.ts";

const KEY = /(?:^|\s)((?:ssh|ecdsa|sk)-[\w@.-]+)\s+([A-Za-z0-9+/]+={0,2})(?:\s|$)/;

/** Each value is an OpenSSH public key, or a file of them. */
export async function readPublicKeys(values: string[]): Promise<string[]> {
  const keys: string[] = [];
  for (const value of values) {
    const isText = KEY.test(value) || value.includes("-----");
    const label = isText ? "--ssh-key" : `--ssh-key: ${value}`;
    keys.push(...keysIn(isText ? value : await readTextFile(value, "--ssh-key"), label));
  }
  return [...new Set(keys)];
}

function keysIn(text: string, label: string): string[] {
  if (/PRIVATE KEY|^PuTTY-User-Key-File/m.test(text))
    throw new UsageError(`${label} is a private key. Give the public one, whose file ends in .pub.`);
  if (text.includes("BEGIN SSH2 PUBLIC KEY"))
    throw new UsageError(`${label} is in PuTTY's format. Convert it with "ssh-keygen -i -f FILE".`);
  const keys = text.split(/\r?\n/).flatMap((untrimmed, index) => {
    const line = untrimmed.trim();
    if (!line || line.startsWith("#")) return [];
    if (isWholeKey(line)) return [line];
    throw new UsageError(`${label}: line ${index + 1} is not a whole OpenSSH public key. Copy it again.`);
  });
  if (keys.length === 0) throw new UsageError(`${label} holds no key. Give a file such as id_ed25519.pub.`);
  return keys;
}

/** A key is a run of fields, each after its length, and the first repeats its type (RFC 4253, 6.6). */
function isWholeKey(line: string): boolean {
  const [, type, base64 = ""] = KEY.exec(line) ?? [];
  const blob = Buffer.from(base64, "base64");
  const fields: Buffer[] = [];
  let end = 0;
  while (end + 4 <= blob.length) {
    const start = end + 4;
    end = start + blob.readUInt32BE(end);
    fields.push(blob.subarray(start, end));
  }
  return end === blob.length && fields.length >= 2 && fields[0]?.toString() === type;
}
