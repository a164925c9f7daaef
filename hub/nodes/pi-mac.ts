/** Every block that the IEEE registries give to Raspberry Pi. The last two are 28 and 36 bits long. */
const PI_PREFIXES = [
  ...["28cdc1", "2ccf67", "88a29e", "98fe54", "b827eb", "d83add", "dca632", "e45f01"],
  ...["f040af9", "8c1f6434a"],
];

/** `DC-A6-32-1-2-3` as `dc:a6:32:01:02:03`. Null for what is no MAC, and for the zeros of an unanswered query. */
export function normalMac(text: string): string | null {
  if (!/^[0-9a-f]{1,2}([:-][0-9a-f]{1,2}){5}$/i.test(text)) return null;
  const octets = text.toLowerCase().split(/[:-]/);
  const mac = octets.map((octet) => octet.padStart(2, "0")).join(":");
  return mac === "00:00:00:00:00:00" ? null : mac;
}

/** Takes a MAC as `normalMac` gives it. */
export function isPiMac(mac: string): boolean {
  const digits = mac.replaceAll(":", "");
  return PI_PREFIXES.some((prefix) => digits.startsWith(prefix));
}

/** A board's Ethernet and Wi-Fi MACs are consecutive since the Pi 4. Before it, they differ in every other bit. */
export function areOfOneBoard(one: string, other: string): boolean {
  if (!isPiMac(one) || one.slice(0, 8) !== other.slice(0, 8)) return false;
  const [a = 0, b = 0] = [one, other].map((mac) => Number.parseInt(mac.slice(9).replaceAll(":", ""), 16));
  return one.startsWith("b8:27:eb") ? (a ^ b) === 0x555555 : Math.abs(a - b) === 1;
}
