import { createHash } from "node:crypto";
import type { Stats } from "node:fs";
import {
  chmod,
  chown,
  type FileHandle,
  lstat,
  mkdir,
  open,
  readlink,
  rm,
  rmdir,
  symlink,
} from "node:fs/promises";
import { dirname, join } from "node:path";
import { codeOf } from "../../shared/errors.ts";
import { chunksOf, digestOf } from "../../shared/files.ts";
import type { Manifest } from "../../shared/protocol/manifest.ts";
import { findAccount } from "../commands/accounts.ts";
import { replaceFile } from "../commands/file.ts";
import type { Steps } from "../commands/steps.ts";
import type { Attributes, Entries, KeptFile, Ledger } from "./ledger.ts";

type Fill = (file: FileHandle) => Promise<void>;

export const sha256Of = (content: string | Buffer): string =>
  createHash("sha256").update(content).digest("hex");

export function statIfPresent(path: string): Promise<Stats | undefined> {
  return lstat(path).catch((error) => {
    if (codeOf(error) !== "ENOENT" && codeOf(error) !== "ENOTDIR") throw error;
    return undefined;
  });
}

const attributesOf = ({ mode, uid, gid }: Stats): Attributes => ({ mode: mode & 0o7777, uid, gid });
const stampOf = ({ size, mtimeMs }: Stats): string => `${size} ${mtimeMs}`;

function has(found: Stats, { mode, uid, gid }: Attributes): boolean {
  return (found.mode & 0o7777) === mode && found.uid === uid && found.gid === gid;
}

async function wantedBy({ mode, owner }: { mode: string; owner: string }, steps: Steps): Promise<Attributes> {
  const { uid, gid } = await findAccount(steps, owner);
  return { mode: Number.parseInt(mode, 8), uid, gid };
}

async function isAsWritten(path: string, written: KeptFile["written"]): Promise<boolean> {
  const found = await statIfPresent(path);
  if (!written || !found?.isFile() || !has(found, written)) return false;
  if (written.stamp) return written.stamp === stampOf(found);
  const file = await open(path, "r");
  const { sha256 } = await digestOf(file, found.size).finally(() => file.close());
  return sha256 === written.sha256;
}

export async function fileDrift({ files, directories }: Entries): Promise<string[]> {
  const drift: string[] = [];
  for (const [path, { written }] of Object.entries(files))
    if (!(await isAsWritten(path, written))) drift.push(`${path} was changed`);
  for (const [path, { attributes }] of Object.entries(directories)) {
    const found = await statIfPresent(path);
    if (!found || (found.isDirectory() && !has(found, attributes))) drift.push(`${path} was changed`);
  }
  return drift;
}

export async function putFiles(ledger: Ledger, manifest: Manifest, steps: Steps): Promise<void> {
  for (const directory of manifest.directories)
    await putDirectory(ledger, directory.path, await wantedBy(directory, steps));
  for (const file of manifest.files) {
    const written = { ...(await wantedBy(file, steps)), sha256: sha256Of(file.content) };
    await putFile(ledger, file.path, written, (handle) => handle.writeFile(file.content), steps);
  }
  const { binary } = manifest;
  if (!binary) return;
  const written = { mode: 0o755, uid: 0, gid: 0, sha256: binary.sha256 };
  const kept = await putFile(
    ledger,
    binary.path,
    written,
    (handle) => steps.context.transfer.download(binary, handle),
    steps,
  );
  kept.written = { ...written, stamp: stampOf(await lstat(binary.path)) };
}

async function putDirectory(ledger: Ledger, path: string, attributes: Attributes): Promise<void> {
  const { directories } = ledger.entries;
  const found = await statIfPresent(path);
  directories[path] = { wasMade: directories[path]?.wasMade ?? !found, attributes };
  if (found && (found.isSymbolicLink() || has(found, attributes))) return;
  await noteParents(ledger, path);
  await ledger.save();
  await mkdir(path, { recursive: true, mode: 0o755 });
  await chown(path, attributes.uid, attributes.gid);
  await chmod(path, attributes.mode);
}

async function putFile(
  ledger: Ledger,
  path: string,
  written: Attributes & { sha256: string },
  fill: Fill,
  steps: Steps,
): Promise<KeptFile> {
  const { files, services } = ledger.entries;
  const kept = files[path] ?? { original: await keepOriginal(ledger, path) };
  files[path] = kept;
  if (!(await isAsWritten(path, written))) {
    // One may have started on the wrong content, even if the right one is as before.
    for (const service of services) if (service.watches.includes(path)) service.startedWith = undefined;
    await noteParents(ledger, path);
    await ledger.save();
    steps.say(`Writing ${path}.`);
    await replaceFile(path, written, fill);
  }
  kept.written = written;
  return kept;
}

async function noteParents({ entries }: Ledger, path: string): Promise<void> {
  for (let parent = dirname(path); !(await statIfPresent(parent)); parent = dirname(parent))
    if (!entries.madeParents.includes(parent)) entries.madeParents.push(parent);
}

const copyOf = ({ dir }: Ledger, path: string): string =>
  join(dir, `original-${sha256Of(path).slice(0, 16)}`);

const copying =
  (source: string): Fill =>
  async (target) => {
    const file = await open(source, "r");
    try {
      for await (const chunk of chunksOf(file, 0, Number.POSITIVE_INFINITY)) await target.writeFile(chunk);
    } finally {
      await file.close();
    }
  };

async function keepOriginal(ledger: Ledger, path: string): Promise<KeptFile["original"]> {
  const found = await statIfPresent(path);
  if (!found) return null;
  if (found.isSymbolicLink()) return { link: await readlink(path) };
  if (!found.isFile()) throw new Error(`${path} is not a file. Move it away.`);
  await ledger.save();
  await replaceFile(copyOf(ledger, path), { mode: 0o600 }, copying(path));
  return attributesOf(found);
}

/** Puts back what was there before, wherever the manifest has nothing. */
export async function restoreFiles(ledger: Ledger, manifest: Manifest | null, steps: Steps): Promise<void> {
  const { entries } = ledger;
  const wanted = manifest
    ? [...manifest.files, ...manifest.directories, manifest.binary].map((one) => one?.path)
    : [];
  for (const [path, { original }] of Object.entries(entries.files)) {
    if (wanted.includes(path)) continue;
    steps.say(`${original ? "Restoring" : "Removing"} ${path}.`);
    if (!original || "link" in original) await rm(path, { force: true });
    if (original && "link" in original) await symlink(original.link, path);
    else if (original) await replaceFile(path, original, copying(copyOf(ledger, path)));
    delete entries.files[path];
    await ledger.save();
    await rm(copyOf(ledger, path), { force: true });
  }
  for (const [path, { wasMade }] of Object.entries(entries.directories)) {
    if (wanted.includes(path)) continue;
    if (wasMade) await steps.run(["rm", "-rf", "--one-file-system", "--", path]);
    delete entries.directories[path];
  }
  if (manifest) return;
  for (const parent of entries.madeParents.sort().reverse()) await rmdir(parent).catch(() => {});
}
