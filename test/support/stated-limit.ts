import { expect } from "vitest";
import { readPage } from "./manual.ts";

/** The first number in that row of docs/limits.md, or the one at `place`. */
export function statedLimit(what: string, place = 0): number {
  const rows = readPage("docs/limits.md").split("\n");
  const limits = rows.find((row) => row.startsWith(`| ${what} |`))?.split("|")[2];
  const limit = limits?.match(/\d[\d,]*/g)?.[place];
  expect(limit, `a limit for ${what}`).toBeDefined();
  return Number(limit?.replaceAll(",", ""));
}
