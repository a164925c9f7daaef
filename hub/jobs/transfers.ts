import { createHash } from "node:crypto";
import type { Duplex } from "node:stream";
import { messageOf } from "../../shared/errors.ts";
import { chunksOf } from "../../shared/files.ts";
import { FileDigest } from "../../shared/protocol/commands.ts";
import { BrokenTransfer, Position, TransferStream } from "../../shared/protocol/transfer.ts";
import type { NodeRecord } from "../nodes/node-record.ts";
import type { Blobs } from "../store/blobs.ts";
import type { JobParams } from "./job-record.ts";

/** What travels with a command and is not stored with its job: a file, or secrets. */
export interface Cargo {
  /** Added to the job's parameters for the agent. For a download they include its `size` and `sha256`. */
  params?: object;
  /** Serves the stream, once on each link until it has succeeded. See `sending` and `receiving`. */
  move?: Move;
}

export type Move = (agent: TransferStream) => Promise<void>;

/** Asked for each target, and again for each new link to it. Throwing fails a target that has not started. */
export type CargoSource<Params = JobParams> = (
  params: Params,
  node: NodeRecord,
  jobId: number,
) => Cargo | Promise<Cargo>;

/** `read` gives the bytes from an offset to the end. */
export function sending(
  read: (offset: number) => AsyncIterable<Buffer> | Promise<AsyncIterable<Buffer>>,
): Move {
  return async (agent) => {
    const { offset } = await agent.readNote(Position);
    const bytes = await read(offset);
    await agent.sendNote({ offset });
    // Among the bytes no verdict can be sent. The next attempt says what is wrong.
    await agent.sendBytes(bytes).catch((error) => {
      throw new BrokenTransfer(messageOf(error));
    });
  };
}

/** Keeps the agent's file as the blob `name`, which the agent has no say in. */
export function receiving(blobs: Blobs, name: string, maxBytes: number): Move {
  return async (agent) => {
    const digest = await agent.readNote(FileDigest);
    if (digest.size > maxBytes) throw new Error(`The file is larger than the ${maxBytes} bytes allowed.`);
    const file = await blobs.openToAppend(name);
    let release = (): void => {};
    try {
      const offset = Math.min((await file.stat()).size, digest.size);
      release = await blobs.reserve(digest.size - offset);
      await file.truncate(offset);
      const hash = createHash("sha256");
      for await (const chunk of chunksOf(file, 0, offset)) hash.update(chunk);
      await agent.sendNote({ offset });
      for await (const chunk of agent.readBytes(digest.size - offset)) {
        await file.writeFile(chunk);
        hash.update(chunk);
      }
      if (hash.digest("hex") !== digest.sha256)
        throw new Error("The file changed while it was sent. Copy it on the node, and fetch the copy.");
      await file.sync();
    } finally {
      release();
      await file.close();
    }
    await agent.sendNote({ offset: digest.size });
  };
}

/** Never rejects. False if the stream broke, so that the transfer is still to be done. */
export async function serveTransfer(stream: Duplex, move: Move): Promise<boolean> {
  const agent = new TransferStream(stream);
  try {
    await move(agent);
  } catch (error) {
    if (error instanceof BrokenTransfer) {
      stream.destroy();
      return false;
    }
    await agent.sendNote({ error: messageOf(error) }).catch(() => {});
  }
  await agent.close();
  return true;
}
