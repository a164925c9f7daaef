import { gunzipSync, gzipSync } from "node:zlib";
import type { ProgramFiles } from "./versions.ts";

/** Gzipped JSON, from each path to its content in base64. Old agents read it, so it must not change. */
export function packFiles(files: ProgramFiles): Buffer {
  const entries = [...files].sort(([a], [b]) => (a < b ? -1 : 1));
  return gzipSync(
    JSON.stringify(Object.fromEntries(entries.map(([path, bytes]) => [path, bytes.toString("base64")]))),
  );
}

export function unpackFiles(packed: Uint8Array): ProgramFiles {
  const entries = Object.entries(JSON.parse(gunzipSync(packed).toString()));
  return new Map(
    entries.map(([path, text]) => {
      if (path.split("/").includes(".."))
        throw new Error(`The packed file ${path} lies outside its directory.`);
      return [path, Buffer.from(String(text), "base64")];
    }),
  );
}
