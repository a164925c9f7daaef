import { existsSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";

/** The folder of the npm package that code in `from` would load. */
export function findPackage(name: string, from: string): string | undefined {
  const places = createRequire(join(from, "index.js")).resolve.paths(name) ?? [];
  return places.map((place) => join(place, name)).find((dir) => existsSync(join(dir, "package.json")));
}
