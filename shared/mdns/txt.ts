import { fold } from "./names.ts";

/** RFC 6763 §6.1. */
const MAX_STRING_BYTES = 255;

/** RFC 6763 §6.3. A value that is too long is cut between characters. */
export function toTxt(fields: Record<string, string>): string[] {
  const strings = Object.entries(fields).map(([key, value]) => {
    const bytes = Buffer.alloc(MAX_STRING_BYTES);
    return bytes.toString("utf8", 0, bytes.write(`${key}=${value}`));
  });
  // §6.1: a record with nothing to say holds one empty string.
  return strings.length > 0 ? strings : [""];
}

/** RFC 6763 §6.4: keys ignore case, the first of a key counts, and a string with no key is ignored. */
export function fromTxt(strings: string[]): Record<string, string> {
  const fields = new Map<string, string>();
  for (const text of strings) {
    const [written = "", ...value] = text.split("=");
    const key = fold(written);
    if (key && !fields.has(key)) fields.set(key, value.join("="));
  }
  return Object.fromEntries(fields);
}
