import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { type Scope, scratchDir } from "./scope.ts";

/** The least that describes a dynamically linked executable: a header, its needs, and their names. */
export function makeElf(cpu: "arm64" | "arm", libraries = ["libc.so.6"], glibc = "2.28"): Buffer {
  const width = cpu === "arm64" ? 8 : 4;
  const names = ["", ...libraries, `GLIBC_${glibc}`, "GLIBC_2.9", ""].join("\0");
  const [namesAt, needsAt, sectionsAt, sectionBytes] = [64, 512, 1024, 16 + 6 * width];
  const elf = Buffer.alloc(sectionsAt + 2 * sectionBytes);
  elf.write("\x7fELF");
  elf.writeUInt8(width / 4, 4);
  elf.writeUInt16LE(cpu === "arm64" ? 183 : 40, 18);
  elf.writeUInt32LE(sectionsAt, 24 + 2 * width);
  elf.writeUInt16LE(sectionBytes, 34 + 3 * width);
  elf.writeUInt16LE(2, 36 + 3 * width);
  elf.write(names, namesAt);
  libraries.forEach((library, index) => {
    elf.writeUInt32LE(1, needsAt + 2 * width * index);
    elf.writeUInt32LE(names.indexOf(library), needsAt + 2 * width * index + width);
  });
  const sections = [
    { type: 3, offset: namesAt, size: names.length },
    { type: 6, offset: needsAt, size: 2 * width * libraries.length },
  ];
  sections.forEach(({ type, offset, size }, index) => {
    const at = sectionsAt + index * sectionBytes;
    elf.writeUInt32LE(type, at + 4);
    elf.writeUInt32LE(offset, at + 8 + 2 * width);
    elf.writeUInt32LE(size, at + 8 + 3 * width);
  });
  return elf;
}

/** A .tar.gz by the system's tar, with a file before the wanted one whose name needs a header of its own. */
export function makeTarball(path: string, content: Buffer, scope?: Scope): Buffer {
  const dir = scratchDir(scope);
  const filler = "x".repeat(120);
  mkdirSync(join(dir, path, ".."), { recursive: true });
  writeFileSync(join(dir, filler), "filler".repeat(100_000));
  writeFileSync(join(dir, path), content);
  const args = ["-c", "--use-compress-program=gzip -1", "-C", dir, filler, path];
  return execFileSync("tar", args, { maxBuffer: 2 ** 28 });
}

export const sha256 = (content: Buffer): string => createHash("sha256").update(content).digest("hex");
