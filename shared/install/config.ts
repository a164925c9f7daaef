import { existsSync } from "node:fs";
import { isAbsolute } from "node:path";
import { isMap, isScalar, parseDocument } from "yaml";
import type { Given } from "../settings/setting.ts";
import { type Environment, variablePrefix } from "../settings/variables.ts";
import type { Layout } from "./layout.ts";

/** New values by key. Null removes the key. */
export type ConfigChanges = Map<string, string | string[] | null>;

/** Makes the installed config file the default, so that a repeated install keeps and checks its settings. */
export function withInstalledConfig(layout: Layout, environment: Environment): Environment {
  if (!existsSync(layout.config)) return environment;
  return { [`${variablePrefix(layout.program)}CONFIG`]: layout.config, ...environment };
}

/** What `install` was given, as the config file must spell it. */
export function changesFrom(
  layout: Layout,
  given: Map<string, Given>,
  values: Record<string, unknown>,
): ConfigChanges {
  const changes: ConfigChanges = new Map();
  for (const [key, { source, texts }] of given) {
    if (source.label.startsWith(`${layout.config},`)) continue;
    const value = values[key];
    // A path is written as it was resolved, since the service starts in another directory.
    const spell = (item: unknown): string | null =>
      typeof item === "boolean" || (typeof item === "string" && isAbsolute(item)) ? String(item) : null;
    if (!Array.isArray(value)) changes.set(key, spell(value) ?? texts.at(-1) ?? null);
    else changes.set(key, value.every(spell) ? value : texts);
  }
  return changes;
}

/** Keeps the comments and the other settings of `existing`. */
export function changedConfig(layout: Layout, existing: string | null, changes: ConfigChanges): string {
  const heading = `# The keys are the flags of "${layout.program} --help", with _ for -.\n# After a change: systemctl restart ${layout.program}\n`;
  const document = parseDocument(existing ?? heading, { schema: "failsafe" });
  if (!isMap(document.contents)) document.contents = document.createNode({}) as never;
  const map = document.contents;
  if (!isMap(map)) return heading;
  map.flow = false;
  for (const [key, value] of changes) {
    map.items = map.items.filter((pair) => {
      const written = isScalar(pair.key) ? String(pair.key.value) : "";
      const isOtherSpelling = [key, `no_${key}`].includes(written.toLowerCase().replace(/[ -]/g, "_"));
      return written === key ? value !== null : !isOtherSpelling;
    });
    if (value !== null) document.set(key, value);
  }
  // An empty map would be written as {}, after which no key can be added on a line of its own.
  return map.items.length > 0 ? document.toString({ lineWidth: 0 }) : heading;
}
