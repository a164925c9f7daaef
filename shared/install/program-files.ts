import { readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import { AGENT_FILE_NAME } from "./layout.ts";
import type { ProgramFiles } from "./versions.ts";

export function readAgentFiles(distDir: string): Promise<ProgramFiles> {
  return readTree(distDir, "", AGENT_FILE_NAME);
}

/** The files under `dir`, by their paths under `prefix`. `wanted` chooses among its own entries. */
export async function readTree(dir: string, prefix: string, wanted = /^/): Promise<ProgramFiles> {
  const files: ProgramFiles = new Map();
  for (const entry of await readdir(dir, { withFileTypes: true })) {
    if (!wanted.test(entry.name)) continue;
    const [source, path] = [join(dir, entry.name), join(prefix, entry.name)];
    if (!entry.isDirectory()) files.set(path, await readFile(source));
    else for (const [inner, content] of await readTree(source, path)) files.set(inner, content);
  }
  return files;
}
