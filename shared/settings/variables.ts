import { UsageError } from "../errors.ts";
import { nearest } from "./nearest.ts";
import { type Given, type SettingsTable, spellingsOf } from "./setting.ts";

export type Environment = Record<string, string | undefined>;

export function variablePrefix(program: string): string {
  return `${program.toUpperCase().replaceAll("-", "_")}_`;
}

/** The settings that the environment gives, by key. An empty variable counts as unset. */
export function readVariables(program: string, table: SettingsTable, env: Environment): Map<string, Given> {
  const settings = new Map<string, Given>();
  for (const [spelling, { key, negated }] of spellingsOf(table)) {
    const label = variablePrefix(program) + spelling.toUpperCase();
    // Docker's --env-file keeps the quotes that a shell would remove.
    const text = (env[label] ?? "").trim().replace(/^(["'])(.*)\1$/, "$2");
    const texts = (table[key]?.kind === "repeatable" ? text.split(",") : [text]).filter((part) =>
      part.trim(),
    );
    if (texts.length === 0) continue;
    const earlier = settings.get(key);
    if (earlier) throw new UsageError(`${label}: ${earlier.source.label} is set too. Unset one.`);
    settings.set(key, { source: { kind: "variable", label }, texts, baseDirectory: ".", negated });
  }
  return settings;
}

/** Warnings rather than errors: other software may use the same prefix. */
export function misspeltVariables(program: string, table: SettingsTable, env: Environment): string[] {
  const prefix = variablePrefix(program);
  const known = [...spellingsOf(table).keys()].map((spelling) => prefix + spelling.toUpperCase());
  return Object.keys(env)
    .filter((name) => name.startsWith(prefix) && !known.includes(name))
    .flatMap((name) => {
      const match = nearest(name.toUpperCase(), known, 2);
      return match ? [`${name} is not a setting, and has no effect. Did you mean ${match}?`] : [];
    });
}
