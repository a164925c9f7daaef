import { createHash } from "node:crypto";
import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import { EnvHttpProxyAgent, interceptors, request } from "undici";
import { messageOf } from "../../shared/errors.ts";
import { writeFileDurably } from "../../shared/files.ts";
import type { Architecture } from "../api/contract/runtimes.ts";
import { NODE_ARCH_NAMES } from "./platform.ts";

const MAX_LIST_BYTES = 2 ** 20;
const MAX_BUILD_BYTES = 300 * 2 ** 20;
const SILENCE_MS = 30_000;

interface Download {
  /** Laid out like https://nodejs.org/dist. */
  mirror: string;
  /** A folder there: `latest-v22.x` or `v22.11.0`. */
  release: string;
  arch: Architecture;
  into: string;
  onBytes: (count: number) => void;
}

/** Saves a release's tarball under its own name, and only if it matches the release's SHASUMS256.txt. */
export async function downloadNode(download: Download, signal: AbortSignal): Promise<void> {
  const { mirror, release, arch, into, onBytes } = download;
  const agent = new EnvHttpProxyAgent({ headersTimeout: SILENCE_MS, bodyTimeout: SILENCE_MS });
  const dispatcher = agent.compose(interceptors.redirect({ maxRedirections: 5 }));

  async function* get(name: string, maxBytes: number): AsyncGenerator<Buffer> {
    const url = `${mirror}/${release}/${name}`;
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
      throw new Error(`Cannot download ${url}: ${messageOf(error)}. Check the hub's --node-mirror.`);
    }
  }

  async function* verified(name: string, sha256: string): AsyncGenerator<Buffer> {
    const hash = createHash("sha256");
    for await (const chunk of get(name, MAX_BUILD_BYTES)) {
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
    let sums = "";
    for await (const chunk of get("SHASUMS256.txt", MAX_LIST_BYTES)) sums += chunk;
    const build = `node-v\\d+\\.\\d+\\.\\d+-linux-${NODE_ARCH_NAMES[arch]}\\.tar\\.gz`;
    const [, sha256, name] = new RegExp(`^([0-9a-f]{64}) [ *](${build})$`, "m").exec(sums) ?? [];
    if (!sha256 || !name) throw new Error(`${mirror}/${release} has no build for ${arch}.`);
    await mkdir(into, { recursive: true });
    await writeFileDurably(join(into, name), verified(name, sha256));
  } finally {
    await agent.destroy();
  }
}
