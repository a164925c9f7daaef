import { createHash } from "node:crypto";
import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import { EnvHttpProxyAgent, interceptors, request } from "undici";
import { messageOf } from "../../shared/errors.ts";
import { writeFileDurably } from "../../shared/files.ts";

const MAX_LIST_BYTES = 2 ** 20;
const MAX_FILE_BYTES = 300 * 2 ** 20;
const SILENCE_MS = 30_000;

interface Download {
  /** The URL of a release's folder. */
  folder: string;
  /** The file there that `sha256sum` wrote. */
  list: string;
  /** Finds the wanted file in the list, or throws. */
  choose(list: string): { name: string; sha256: string };
  into: string;
  /** What to do when the mirror fails. */
  remedy: string;
  onBytes: (count: number) => void;
}

/** Saves a file of a release under its own name, and only if it matches the release's list, which it returns. */
export async function downloadChecked(download: Download, signal: AbortSignal): Promise<string> {
  const { folder, into, remedy, onBytes } = download;
  const agent = new EnvHttpProxyAgent({ headersTimeout: SILENCE_MS, bodyTimeout: SILENCE_MS });
  const dispatcher = agent.compose(interceptors.redirect({ maxRedirections: 5 }));

  async function* get(name: string, maxBytes: number): AsyncGenerator<Buffer> {
    const url = `${folder}/${name}`;
    try {
      const { statusCode, body } = await request(url, { dispatcher, signal });
      if (statusCode !== 200) {
        await body.dump();
        throw new Error(`HTTP ${statusCode}`);
      }
      let bytes = 0;
      for await (const chunk of body) {
        bytes += chunk.length;
        if (bytes > maxBytes) throw new Error("it is far too large");
        yield chunk;
      }
    } catch (error) {
      throw new Error(`Cannot download ${url}: ${messageOf(error)}. ${remedy}`);
    }
  }

  async function* verified(name: string, sha256: string): AsyncGenerator<Buffer> {
    const hash = createHash("sha256");
    for await (const chunk of get(name, MAX_FILE_BYTES)) {
      hash.update(chunk);
      onBytes(chunk.length);
      yield chunk;
    }
    if (hash.digest("hex") !== sha256)
      throw new Error(
        `${name} does not match its checksum, and was discarded. Try again, or another mirror.`,
      );
  }

  try {
    let list = "";
    for await (const chunk of get(download.list, MAX_LIST_BYTES)) list += chunk;
    const { name, sha256 } = download.choose(list);
    await mkdir(into, { recursive: true });
    await writeFileDurably(join(into, name), verified(name, sha256));
    return list;
  } finally {
    await agent.destroy();
  }
}
