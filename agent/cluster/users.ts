import { constants, open } from "node:fs/promises";
import { join } from "node:path";
import type { Manifest } from "../../shared/protocol/manifest.ts";
import { type Account, findAccount } from "../commands/accounts.ts";
import { manageSshKeys, withKeys } from "../commands/ssh-keys.ts";
import type { Steps } from "../commands/steps.ts";
import { ask } from "./ask.ts";
import type { Entries, Ledger } from "./ledger.ts";
import { mustRun } from "./services.ts";

const MAX_KEYS_FILE_BYTES = 1024 * 1024;

export async function accountsOf(names: readonly string[]): Promise<Map<string, Account>> {
  const lines = names.length > 0 ? (await ask(["getent", "passwd", "--", ...names])).stdout.split("\n") : [];
  return new Map(
    lines.filter(Boolean).map((line) => {
      const [name = "", , uid, gid, , home = ""] = line.split(":");
      return [name, { uid: Number(uid), gid: Number(gid), home }];
    }),
  );
}

/** The file is its user's, who may have put anything there. So only a plain one of theirs is read. */
async function missingKeys({ uid, home }: Account, keys: readonly string[]): Promise<string[]> {
  let text = "";
  const flags = constants.O_RDONLY | constants.O_NONBLOCK | constants.O_NOFOLLOW;
  const file = await open(join(home, ".ssh/authorized_keys"), flags).catch(() => null);
  try {
    const found = await file?.stat();
    if (file && found?.isFile() && found.uid === uid && found.size <= MAX_KEYS_FILE_BYTES)
      text = await file.readFile("latin1");
  } finally {
    await file?.close();
  }
  return keys.filter((key) => withKeys(text, { action: "add", keys: [key] }).added > 0);
}

export async function userDrift(
  { users }: Entries,
  accounts: ReadonlyMap<string, Account>,
): Promise<string[]> {
  const drift: string[] = [];
  for (const [name, { keys }] of Object.entries(users)) {
    const account = accounts.get(name);
    if (!account) drift.push(`the user ${name} is missing`);
    else if ((await missingKeys(account, keys)).length > 0) drift.push(`an SSH key of ${name} is missing`);
  }
  return drift;
}

/** A user who was there before keeps their account and their own keys. A home is its user's, and always stays. */
export async function putUsers(ledger: Ledger, wanted: Manifest["users"], steps: Steps): Promise<void> {
  const { users } = ledger.entries;
  const known = new Map(Object.entries(users));
  const accounts = await accountsOf([...known.keys(), ...wanted.map(({ name }) => name)]);
  const changeKeys = async (action: "add" | "remove", user: string, keys: string[]): Promise<void> => {
    if (keys.length > 0) await manageSshKeys({ action, user, keys, timeout_s: 0 }, steps);
  };
  for (const [name, kept] of known) {
    const staying = wanted.find((user) => user.name === name);
    const revoked = kept.addedKeys.filter((key) => !staying?.ssh_keys.includes(key));
    if (accounts.has(name)) await changeKeys("remove", name, revoked);
    kept.addedKeys = kept.addedKeys.filter((key) => !revoked.includes(key));
    if (staying) continue;
    if (kept.wasMade && accounts.has(name))
      await mustRun(steps, `Cannot remove the user ${name}`, ["userdel", "--force", name]);
    delete users[name];
  }
  for (const { name, uid, ssh_keys: keys } of wanted) {
    const kept = known.get(name) ?? { wasMade: !accounts.has(name), keys, addedKeys: [] };
    users[name] = kept;
    await ledger.save();
    const details = ["--create-home", "--user-group", "--shell=/bin/bash", "--password=*", `--uid=${uid}`];
    if (!accounts.has(name))
      await mustRun(steps, `Cannot add the user ${name}`, ["useradd", ...details, name]);
    const account = accounts.get(name) ?? (await findAccount(steps, name));
    const missing = await missingKeys(account, keys);
    Object.assign(kept, { keys, addedKeys: [...new Set([...kept.addedKeys, ...missing])] });
    await ledger.save();
    await changeKeys("add", name, missing);
  }
}
