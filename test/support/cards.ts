import { cpSync, readdirSync, readFileSync, statSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { mustRun } from "./child.ts";
import { CHECKOUT } from "./programs.ts";
import { scratchDir } from "./scope.ts";

export type Card = "bookworm" | "bookworm-imager" | "trixie" | "trixie-imager";

export const PUBLIC_KEY =
  "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8g ada's $(laptop)";

const SECTORS = { before: 8192, fat: 69_632 };
const partitionOf = (image: string): string => `${image}@@${SECTORS.before * 512}`;

/** A copy of a boot partition, as if mounted. */
export function mountCard(card: Card): string {
  const dir = scratchDir();
  cpSync(join(CHECKOUT, "test/fixtures/cards", card), dir, { recursive: true });
  return dir;
}

/** An .img with an MBR and a FAT32 partition at 4 MB, which holds the files of `dir`. */
export async function makeImage(dir: string): Promise<string> {
  const image = join(scratchDir(), "raspios lite.img");
  const mbr = Buffer.alloc(512);
  mbr.writeUInt8(0x0c, 450);
  mbr.writeUInt32LE(SECTORS.before, 454);
  mbr.writeUInt32LE(SECTORS.fat, 458);
  mbr.writeUInt16BE(0x55aa, 510);
  writeFileSync(image, mbr);
  truncateSync(image, (SECTORS.before + SECTORS.fat) * 512);
  await mustRun(["mformat", "-i", partitionOf(image), "-F", "-c", "1", "-T", String(SECTORS.fat), "::"]);
  await mustRun([
    "mcopy",
    "-i",
    partitionOf(image),
    "-s",
    ...readdirSync(dir).map((name) => join(dir, name)),
    "::",
  ]);
  return image;
}

export async function mountImage(image: string): Promise<string> {
  const dir = scratchDir();
  await mustRun(["mcopy", "-i", partitionOf(image), "-s", "::*", dir]);
  return dir;
}

export function filesOf(dir: string): Record<string, string> {
  const names = readdirSync(dir, { recursive: true, encoding: "utf8" });
  const files = names.filter((name) => statSync(join(dir, name)).isFile());
  return Object.fromEntries(files.map((name) => [name, readFileSync(join(dir, name), "utf8")]));
}
