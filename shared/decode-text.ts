export interface DecodedText {
  text: string;
  encoding: string;
}

/**
 * Text as any editor or spreadsheet saved it, with `\n` for every line ending. What is not Unicode is read
 * as `legacyEncoding`.
 */
export function decodeText(bytes: Uint8Array, legacyEncoding = "windows-1252"): DecodedText {
  const { text, encoding } = decodeUnicode(bytes) ?? decodeAs(legacyEncoding, bytes);
  return { text: text.replaceAll("\ufeff", "").replace(/\r\r\n|\r\n?/g, "\n"), encoding };
}

function decodeUnicode(bytes: Uint8Array): DecodedText | null {
  const [first, second] = bytes;
  // Without a byte order mark, UTF-16 shows in the zero byte beside a first ASCII character.
  if ((first === 0xff && second === 0xfe) || (first && second === 0)) return decodeAs("utf-16le", bytes);
  if ((first === 0xfe && second === 0xff) || (first === 0 && second)) return decodeAs("utf-16be", bytes);
  try {
    return { text: new TextDecoder("utf-8", { fatal: true }).decode(bytes), encoding: "utf-8" };
  } catch {
    return null;
  }
}

function decodeAs(encoding: string, bytes: Uint8Array): DecodedText {
  const decoder = new TextDecoder(encoding);
  // Streaming avoids a shortcut in some Node releases that reads windows-1252 as Latin-1.
  return { text: decoder.decode(bytes, { stream: true }) + decoder.decode(), encoding: decoder.encoding };
}
