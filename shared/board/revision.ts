// From "Raspberry Pi revision codes" in Raspberry Pi's documentation.
// A new-style code has the bits NOQuuuWuFMMMCCCCPPPPTTTTTTTTRRRR.
const NEW_STYLE_FLAG = 1 << 23;
const PROCESSORS = ["BCM2835", "BCM2836", "BCM2837", "BCM2711", "BCM2712"];
const OTHER_MEMORY_SIZE = 7;

// Old-style codes are sequential and have no fields. 0x15 was sold with both sizes.
const OLD_STYLE_256_MB = [0x02, 0x03, 0x04, 0x05, 0x06, 0x07, 0x08, 0x09, 0x12];
const OLD_STYLE_512_MB = [0x0d, 0x0e, 0x0f, 0x10, 0x11, 0x13, 0x14];

export interface Revision {
  /** Lower-case hex of at least four digits, as `/proc/cpuinfo` has it. Flag bits are kept. */
  code: string;
  soc: string | null;
  memoryMb: number | null;
}

/** Null for a placeholder, and for anything that is not a 32-bit hex number. */
export function decodeRevision(hex: string | undefined): Revision | null {
  if (!hex || !/^(0x)?[0-9a-f]{1,8}$/i.test(hex)) return null;
  const bits = Number.parseInt(hex, 16);
  const withoutFlags = bits & 0xffffff;
  if (withoutFlags === 0 || withoutFlags === 0xffffff) return null;
  const code = bits.toString(16).padStart(4, "0");

  if (bits & NEW_STYLE_FLAG) {
    const size = (bits >>> 20) & 0x7;
    const soc = PROCESSORS[(bits >>> 12) & 0xf] ?? null;
    return { code, soc, memoryMb: size === OTHER_MEMORY_SIZE ? null : 256 << size };
  }
  // Early firmware marked an over-volted board in several of the upper bits.
  const sequence = bits & 0xffff;
  if (OLD_STYLE_256_MB.includes(sequence)) return { code, soc: "BCM2835", memoryMb: 256 };
  if (OLD_STYLE_512_MB.includes(sequence)) return { code, soc: "BCM2835", memoryMb: 512 };
  return { code, soc: sequence === 0x15 ? "BCM2835" : null, memoryMb: null };
}
