import { createReadStream } from "node:fs";
import { codeOf, messageOf, UsageError } from "../errors.ts";

const MAX_BYTES = 1024 * 1024;

const CAUSES: Record<string, string> = {
  ENOENT: "does not exist. Check the path.",
  ENOTDIR: "does not exist. Check the path.",
  EISDIR: "is a directory. Name a file.",
  EACCES: "may not be read by this user. Change its permissions, or use sudo.",
};

/** Reads a small file that a person saved, with any editor. `label` names the setting that points to it. */
export async function readTextFile(path: string, label: string): Promise<string> {
  const chunks: Buffer[] = [];
  try {
    for await (const chunk of createReadStream(path, { end: MAX_BYTES })) chunks.push(chunk);
  } catch (error) {
    const cause = CAUSES[codeOf(error) ?? ""] ?? `cannot be read: ${messageOf(error)}.`;
    throw new UsageError(`${label}: ${path} ${cause}`);
  }
  const bytes = Buffer.concat(chunks);
  if (bytes.length > MAX_BYTES)
    throw new UsageError(`${label}: ${path} is larger than 1 MB. Check the path.`);
  const text = decode(bytes);
  if (text.includes("\0"))
    throw new UsageError(`${label}: ${path} is not text. Save it as plain text in UTF-8.`);
  return text
    .replaceAll("\ufeff", "")
    .replace(/\r+\n?/g, (ending) => (ending.endsWith("\n") ? "\n" : "\n".repeat(ending.length)));
}

/** UTF-16 shows in its byte order mark, or in the zero byte beside a first ASCII character (YAML 1.2, 5.2). */
function decode(bytes: Buffer): string {
  const [first, second] = bytes;
  if (bytes.length % 2 === 0) {
    if ((first === 0xff && second === 0xfe) || second === 0) return bytes.toString("utf16le");
    if ((first === 0xfe && second === 0xff) || first === 0) return bytes.swap16().toString("utf16le");
  }
  return bytes.toString("utf8");
}
