import { constants, createReadStream, existsSync } from "node:fs";
import { type FileHandle, mkdir, open, readdir, rm, stat, statfs } from "node:fs/promises";
import { dirname, join, relative } from "node:path";
import type { Readable } from "node:stream";
import { writeFileDurably } from "../../shared/files.ts";

const BLOB_NAME = /^[\w-]+(\/[\w-]+)*$/;
/** Bulk never takes the last of the disk, which the database needs. */
const SPARE_BYTES = 200 * 1024 ** 2;

/** Bulk that stays on the hub that received it, as files. Names look like `output/12/7-stdout`. */
export class Blobs {
  private reservedBytes = 0;

  constructor(private readonly dir: string) {}

  async write(name: string, content: Uint8Array | AsyncIterable<Uint8Array>): Promise<void> {
    const path = this.pathOf(name);
    await mkdir(dirname(path), { recursive: true, mode: 0o700 });
    await writeFileDurably(path, content);
  }

  /** Null if this hub does not hold it. */
  async read(name: string, start = 0): Promise<Readable | null> {
    const path = this.pathOf(name);
    const found = await stat(path).catch(() => null);
    return found?.isFile() ? createReadStream(path, { start }) : null;
  }

  /** For a blob that arrives in parts. It can be read too. */
  async openToAppend(name: string): Promise<FileHandle> {
    const path = this.pathOf(name);
    await mkdir(dirname(path), { recursive: true, mode: 0o700 });
    return open(path, "a+", 0o600);
  }

  /** For a blob that is changed in place. It is made if need be, and can be read too. */
  async openToOverwrite(name: string): Promise<FileHandle> {
    const path = this.pathOf(name);
    await mkdir(dirname(path), { recursive: true, mode: 0o700 });
    return open(path, constants.O_RDWR | constants.O_CREAT, 0o600);
  }

  /** Null if this hub does not hold it. */
  async openToRead(name: string): Promise<FileHandle | null> {
    return (await this.sizeOf(name)) === undefined ? null : open(this.pathOf(name), "r");
  }

  /** Counts so much disk as taken until the returned function is called. Throws if there is no room. */
  async reserve(bytes: number): Promise<() => void> {
    await mkdir(this.dir, { recursive: true, mode: 0o700 });
    const { bavail, bsize } = await statfs(this.dir);
    if (bavail * bsize - this.reservedBytes - SPARE_BYTES < bytes)
      throw new Error(
        `The hub's disk has no room for ${bytes} more bytes. Delete files there, or free some space.`,
      );
    this.reservedBytes += bytes;
    return () => {
      this.reservedBytes -= bytes;
    };
  }

  /** Removes a blob, or every blob under a name. */
  remove(name: string): Promise<void> {
    return rm(this.pathOf(name), { recursive: true, force: true });
  }

  async sizeOf(name: string): Promise<number | undefined> {
    return (await stat(this.pathOf(name)).catch(() => null))?.size;
  }

  async names(under?: string): Promise<string[]> {
    const dir = under ? this.pathOf(under) : this.dir;
    await mkdir(this.dir, { recursive: true, mode: 0o700 });
    if (!existsSync(dir)) return [];
    return (await readdir(dir, { recursive: true, withFileTypes: true }))
      .filter((entry) => entry.isFile())
      .map((entry) => relative(this.dir, join(entry.parentPath, entry.name)))
      .filter((name) => BLOB_NAME.test(name));
  }

  private pathOf(name: string): string {
    if (!BLOB_NAME.test(name)) throw new Error(`"${name}" is not a blob's name.`);
    return join(this.dir, name);
  }
}
