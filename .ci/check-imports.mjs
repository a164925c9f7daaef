// Checks that imports run one way. Run it from the repository's root.
import { readdirSync, readFileSync } from "node:fs";
import { findViolations } from "./import-rules.mjs";

const files = ["agent", "hub", "shared"]
  .flatMap((top) => readdirSync(top, { recursive: true }).map((path) => `${top}/${path}`))
  .filter((path) => /\.[cm]?[jt]sx?$/.test(path))
  .sort();
const violations = files.flatMap((file) => findViolations(file, readFileSync(file, "utf8")));

for (const violation of violations) console.error(violation);
console.log(`Checked the imports of ${files.length} files: ${violations.length} forbidden.`);
process.exitCode = violations.length > 0 ? 1 : 0;
