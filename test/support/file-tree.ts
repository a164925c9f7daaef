import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { scratchDir } from "./scope.ts";

/** Writes the files, by relative path, under `root` (by default a new scratch directory), and returns it. */
export function fileTree(files: Record<string, string | Uint8Array>, root = scratchDir()): string {
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    writeFileSync(join(root, path), content);
  }
  return root;
}
