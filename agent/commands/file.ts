import { createHash } from "node:crypto";
import { constants, type FileHandle, lstat, mkdir, open, rename, rm } from "node:fs/promises";
import { basename, dirname, join, relative, resolve } from "node:path";
import { codeOf } from "../../shared/errors.ts";
import { digestOf, syncPath } from "../../shared/files.ts";
import type { CommandParams, FetchParams, PushParams } from "../../shared/protocol/commands.ts";
import { findOwner } from "./accounts.ts";
import type { Outcome } from "./handler.ts";
import { type Steps, succeeded } from "./steps.ts";

// Opening a named pipe would otherwise wait for a writer.
const READ = constants.O_RDONLY | constants.O_NONBLOCK;
const NEW_FILE_MODE = 0o644;

const CAUSES: Record<string, string> = {
  ENOENT: "there is no such file",
  EACCES: "the agent's user is not allowed to",
  EPERM: "the agent's user is not allowed to",
  ENOTDIR: "a part of the path is not a directory",
  EROFS: "the filesystem is read-only. Remount it read-write",
  ENOSPC: "the disk is full. Free some space",
};

interface Attributes {
  mode?: number;
  uid?: number;
  gid?: number;
}

export async function moveFile(params: CommandParams<"file">, steps: Steps): Promise<Outcome> {
  try {
    return await (params.action === "push" ? push(params, steps) : fetch(params, steps));
  } catch (error) {
    const cause = CAUSES[codeOf(error) ?? ""];
    throw cause ? new Error(`Cannot ${params.action} ${params.path}: ${cause}.`) : error;
  }
}

async function push(params: PushParams, steps: Steps): Promise<Outcome> {
  const { path, size, sha256, mode, owner } = params;
  const found = await lstat(path).catch((error) => {
    if (codeOf(error) !== "ENOENT") throw error;
  });
  if (found?.isSymbolicLink()) throw new Error(`${path} is a symbolic link. Push to the file that it names.`);
  if (found && !found.isFile()) throw new Error(`${path} is not a regular file. Give the full path of one.`);
  const { uid, gid } = (owner ? await findOwner(steps, owner) : found) ?? {};
  const wanted = {
    uid,
    gid,
    mode: mode ? Number.parseInt(mode, 8) : (found?.mode ?? NEW_FILE_MODE) & 0o7777,
  };

  if (found?.size === size) {
    const file = await open(path, READ | constants.O_NOFOLLOW);
    try {
      const present = await digestOf(file, size + 1, steps.context.signal);
      if (present.sha256 === sha256) return succeeded(await setAttributes(file, wanted));
    } finally {
      await file.close();
    }
  }
  if (owner && uid !== undefined && gid !== undefined)
    await makeOwnedDirectories(resolve(path, ".."), uid, gid);
  await replaceFile(path, wanted, (file) => steps.context.transfer.download(params, file));
  return succeeded(true);
}

/** Left to root, a new ~/.config would shut its own user out. */
async function makeOwnedDirectories(directory: string, uid: number, gid: number): Promise<void> {
  const first = await mkdir(directory, { recursive: true, mode: 0o755 });
  if (first === undefined) return;
  // Each is opened through its parent's descriptor, so that a link put in its place meanwhile leads nowhere.
  async function giveAway(path: string, [next, ...rest]: string[]): Promise<void> {
    const made = await open(path, constants.O_DIRECTORY | constants.O_NOFOLLOW);
    try {
      if (next) await giveAway(`/proc/self/fd/${made.fd}/${next}`, rest);
      await setAttributes(made, { uid, gid });
    } finally {
      await made.close();
    }
  }
  await giveAway(first, relative(first, directory).split("/"));
}

/** Readers see the old file or all of the new, with its mode and owner, also after a power cut. */
export async function replaceFile(
  path: string,
  attributes: Attributes,
  fill: (file: FileHandle) => Promise<void>,
): Promise<void> {
  const directory = dirname(path);
  // Always the same name, so that what a killed agent left is cleared by the next attempt.
  const tag = createHash("sha256").update(basename(path)).digest("hex").slice(0, 16);
  const temporary = join(directory, `.pi-agent-${tag}.part`);
  await mkdir(directory, { recursive: true, mode: 0o755 });
  await rm(temporary, { force: true });
  const file = await open(temporary, "wx", 0o600);
  try {
    await fill(file);
    await setAttributes(file, attributes);
    await file.sync();
    await rename(temporary, path);
  } catch (error) {
    await rm(temporary, { force: true }).catch(() => {});
    throw error;
  } finally {
    await file.close();
  }
  await syncPath(directory);
}

/** Tells whether anything changed. FAT, as on the boot partition, accepts a mode and ignores it. */
async function setAttributes(file: FileHandle, wanted: Attributes): Promise<boolean> {
  const before = await file.stat();
  const { uid = before.uid, gid = before.gid, mode = before.mode & 0o7777 } = wanted;
  const isOwned = uid === before.uid && gid === before.gid;
  // The owner goes first, since changing it clears the set-user-ID bit.
  if (!isOwned) await file.chown(uid, gid);
  if (!isOwned || mode !== (before.mode & 0o7777)) await file.chmod(mode);
  return !isOwned || (await file.stat()).mode !== before.mode;
}

async function fetch({ path, max_bytes }: FetchParams, { context }: Steps): Promise<Outcome> {
  const file = await open(path, READ);
  try {
    const found = await file.stat();
    if (!found.isFile()) throw new Error(`${path} is not a regular file. Pack a directory with tar first.`);
    // A file under /proc states no size, so what was read counts too.
    const digest = found.size > max_bytes ? null : await digestOf(file, max_bytes + 1, context.signal);
    if (!digest || digest.size > max_bytes)
      throw new Error(`${path} is larger than the ${max_bytes} bytes allowed. Raise the limit, up to 1 GiB.`);
    await context.transfer.upload(digest, file);
    return { ...succeeded(false), file: digest };
  } finally {
    await file.close();
  }
}
