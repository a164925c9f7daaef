import { type Command, Option } from "commander";
import type { Given, Setting } from "./setting.ts";

/** Keeps what was typed, unread. The class tells a setting from a subcommand's own option of the same name. */
class SettingOption extends Option {}

function flagOf(key: string): string {
  return key.replaceAll("_", "-");
}

export function addFlag(command: Command, key: string, setting: Setting<unknown>): void {
  const flag = flagOf(key);
  if (setting.kind === "toggle") {
    // The hidden half lets a flag undo a variable or the file.
    command.addOption(new SettingOption(`--${flag}`, setting.description).hideHelp(setting.default === true));
    command.addOption(
      new SettingOption(`--no-${flag}`, setting.description).hideHelp(setting.default !== true),
    );
    return;
  }
  let note = setting.default === null ? "" : ` (default: ${setting.default})`;
  if (setting.kind === "repeatable") note = " (repeatable)";
  const option = new SettingOption(`--${flag} <${setting.placeholder}>`, setting.description + note);
  command.addOption(option.argParser((text, earlier: string[] = []) => [...earlier, text]));
}

/** Looks at the command and then at its parents, so a flag may stand before or after a subcommand's name. */
export function givenByFlag(command: Command, key: string): Given | undefined {
  const label = `--${flagOf(key)}`;
  const option = command.options.find(
    (candidate) => candidate instanceof SettingOption && candidate.long === label,
  );
  const typed: string[] | boolean | undefined = option && command.getOptionValue(option.attributeName());
  if (typed === undefined) return command.parent ? givenByFlag(command.parent, key) : undefined;
  const texts = Array.isArray(typed) ? typed : [String(typed)];
  return { source: { kind: "flag", label }, texts, baseDirectory: ".", negated: false };
}
