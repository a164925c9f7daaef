import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { CHECKOUT } from "./programs.ts";

/** The pages under docs/, by their paths from the project's root. */
export const MANUAL = readdirSync(join(CHECKOUT, "docs"))
  .filter((name) => name.endsWith(".md"))
  .map((name) => `docs/${name}`);

export const readPage = (page: string): string => readFileSync(join(CHECKOUT, page), "utf8");

/** The commands of its shell blocks, without their comments. */
export function commandsIn(markdown: string): string[] {
  const blocks = [...markdown.matchAll(/^```sh\n(.*?)^```/gms)].map(([, block = ""]) => block);
  const lines = blocks.flatMap((block) => block.replaceAll("\\\n", " ").split("\n"));
  return lines.map((line) => line.replace(/(^|\s)#.*/, "").trim()).filter(Boolean);
}
