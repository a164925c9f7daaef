import type { Credentials } from "./ssh-login.ts";
import { type Outcome, type SshSession, shellCommand } from "./ssh-session.ts";

// The shell outlives a hub that is killed, and still removes the directory, which may hold a token.
const HOLD_WORK_DIR = `
find /var/tmp "$HOME" -maxdepth 1 -name '.pi-fleet-install.*' -user "$(id -u)" -mmin +120 -exec rm -rf {} + 2>/dev/null
for base in /var/tmp "$HOME"; do
  dir=$(mktemp -d "$base/.pi-fleet-install.XXXXXX") || continue
  printf '#!/bin/sh\\n' > "$dir/try" && chmod 700 "$dir/try" && "$dir/try" && break
  rm -rf "$dir"; dir=
done 2>/dev/null
[ -n "$dir" ] || exit 1
trap '' HUP PIPE
echo "work_dir=$dir"
cat > /dev/null
rm -rf "$dir"`;
const WORK_DIR_LINE = /^work_dir=(.+)\n/m;

const AS_ROOT = "exec < /dev/null; cd /; export LC_ALL=C PATH=$PATH:/usr/local/bin:/usr/sbin:/sbin\n";

/** `key=value` lines. Others, such as a greeting from the user's profile, are skipped. */
export function fieldsOf(stdout: string): Record<string, string | undefined> {
  return Object.fromEntries([...stdout.matchAll(/^(\w+)=(.*)$/gm)].map(([, key, value]) => [key, value]));
}

/** A Pi that the hub has signed in to, with a way to root and a private directory to work in. */
export class RemoteHost {
  private constructor(
    readonly session: SshSession,
    private readonly sudo: { prefix: string; input: string },
    readonly workDir: string,
    readonly cleanUp: () => Promise<unknown>,
    private readonly showErrors: (text: string) => void,
  ) {}

  /** `showErrors` gets what a failed command said, which is for admins alone. */
  static async prepare(
    session: SshSession,
    credentials: Credentials,
    showErrors: (text: string) => void,
  ): Promise<RemoteHost> {
    const sudo = await findWayToRoot(session, credentials, showErrors);
    const { stdout, release } = await session.hold(shellCommand(HOLD_WORK_DIR), WORK_DIR_LINE);
    const workDir = WORK_DIR_LINE.exec(stdout)?.[1];
    if (!workDir)
      throw new Error(
        "No program can be put in /var/tmp or the user's home. Check for a full or read-only disk.",
      );
    return new RemoteHost(session, sudo, workDir, release, showErrors);
  }

  asUser(script: string, ...args: string[]): Promise<Outcome> {
    return this.session.run(shellCommand(script, ...args));
  }

  asRoot(script: string, ...args: string[]): Promise<Outcome> {
    return this.session.run(this.sudo.prefix + shellCommand(AS_ROOT + script, ...args), this.sudo.input);
  }

  /** Runs `script` in the work directory, with a file of the hub's as its stdin. */
  async receive(path: string, script: string): Promise<void> {
    const outcome = await this.session.send(path, shellCommand(`cd "$1" && ${script}`, this.workDir));
    this.check(outcome, "The Pi could not unpack what it was sent. Check that it has tar and gzip.");
  }

  /** Returns the file's path on the Pi. */
  async writeSecret(name: string, text: string): Promise<string> {
    const path = `${this.workDir}/${name}`;
    const outcome = await this.session.run(shellCommand('umask 077; cat > "$1"', path), text);
    this.check(outcome, "The Pi could not save a file. Check its disk.");
    return path;
  }

  /** Returns stdout, or throws `failure` unless a likelier cause shows. */
  check({ code, stdout, stderr }: Outcome, failure: string): string {
    if (code === 0) return stdout;
    this.showErrors(stderr);
    if (/No space left|ENOSPC/.test(stderr)) throw new Error("The Pi's disk is full. Free 300 MB on it.");
    if (/Read-only file system|EROFS/.test(stderr))
      throw new Error("The Pi's disk is read-only. Remount it read-write, or replace a worn card.");
    throw new Error(failure);
  }
}

async function findWayToRoot(
  session: SshSession,
  { user, sudoPassword }: Credentials,
  showErrors: (text: string) => void,
): Promise<{ prefix: string; input: string }> {
  const probe = await session.run(
    shellCommand(`echo "uid=$(id -u)"; echo "sudo=$(command -v sudo)"
      [ "$(id -u)" = 0 ] || ! sudo -k -n sh -c : 2>/dev/null || echo free=yes`),
  );
  const { uid, sudo, free } = fieldsOf(probe.stdout);
  if (uid === "0") return { prefix: "", input: "" };
  if (free) return { prefix: "sudo -n ", input: "" };
  if (!uid) {
    showErrors(probe.stdout + probe.stderr);
    throw new Error(`${user} cannot run commands. Sign in by hand once: the password may have expired.`);
  }
  if (!sudo) throw new Error("The Pi has no sudo. Sign in as root, or install it.");
  if (sudoPassword === undefined)
    throw new Error(`sudo does not let ${user} in without a password. Give the sudo password too.`);

  // With -k, sudo reads the password each time, so that it is never left on stdin for the command.
  const way = { prefix: "env LC_ALL=C sudo -k -S -p '' ", input: `${sudoPassword}\n` };
  const { code, stderr } = await session.run(way.prefix + shellCommand(":"), way.input);
  if (code === 0) return way;
  showErrors(stderr);
  if (/incorrect password|try again/i.test(stderr))
    throw new Error(`sudo refused the password of ${user}. Check the sudo password.`);
  throw new Error(`${user} may not use sudo. Add the user to the group sudo, or sign in as one who may.`);
}
