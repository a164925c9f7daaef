/** RFC 6763 §4.1.1. */
const MAX_LABEL_BYTES = 63;
/** RFC 6763 §9: the name under which a host lists its service types. */
export const SERVICE_ENUMERATION = "_services._dns-sd._udp.local";

/** RFC 6762 §16: names are compared without regard to case, but only that of ASCII letters. */
export function fold(name: string): string {
  return name.replace(/[A-Z]+/g, (letters) => letters.toLowerCase());
}

/** `_ssh._tcp` and `_ssh._tcp.local.` both give `_ssh._tcp.local`. */
export function inLocal(name: string): string {
  return `${name.replace(/(\.local)?\.?$/i, "")}.local`;
}

/**
 * Any text as one label, in the normal form C of RFC 6763 §4.1.1. That section allows dots, but our encoder
 * would end the label at one, so they become hyphens. The suffix survives when the text must be cut.
 */
export function safeLabel(text: string, suffix = ""): string {
  const wellFormed = Buffer.from(text).toString().normalize("NFC");
  const plain = wellFormed.replaceAll(".", "-").replace(/[\p{Cc}\u2028\u2029]/gu, " ");
  let label = "";
  for (const character of plain.trim() || "unnamed") {
    if (Buffer.byteLength(label + character + suffix) > MAX_LABEL_BYTES) break;
    label += character;
  }
  return label + suffix;
}

/** Whether a label from the network would be encoded as the bytes that it came as. */
export function survivesEncoding(label: string): boolean {
  return label !== "" && !/[.\n\r\u2028\u2029\ufffd]/.test(label);
}
