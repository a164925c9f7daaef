import type { Steps } from "./steps.ts";

export interface Account {
  uid: number;
  gid: number;
  home: string;
}

/** Through getent, which knows directory services as well as /etc/passwd. */
export async function findAccount(steps: Steps, user: string): Promise<Account> {
  const { code, stdout } = await steps.ask(["getent", "passwd", user]);
  if (code !== 0) throw new Error(`There is no user "${user}" on this node. Add it first.`);
  const [, , uid, gid, , home = ""] = stdout.split(":");
  return { uid: Number(uid), gid: Number(gid), home };
}

/** `USER` means that user's own group. A number need not have a name. */
export async function findOwner(steps: Steps, owner: string): Promise<Omit<Account, "home">> {
  const [user = "", group] = owner.split(":");
  if (group === undefined) return findAccount(steps, user);
  const uid = /^\d+$/.test(user) ? Number(user) : (await findAccount(steps, user)).uid;
  if (/^\d+$/.test(group)) return { uid, gid: Number(group) };
  const { code, stdout } = await steps.ask(["getent", "group", group]);
  if (code !== 0) throw new Error(`There is no group "${group}" on this node. Add it first.`);
  return { uid, gid: Number(stdout.split(":")[2]) };
}
