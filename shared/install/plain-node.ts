import { createReadStream } from "node:fs";

// Node looks for a program inside itself only when this text is followed by 1.
export const SEA_FUSE = "NODE_SEA_FUSE_fce680ab2cc467b6e072b8b5df1996b2";

/** The bytes of a Node binary. A single executable comes out as the plain Node that it was made from. */
export async function* plainNode(file: string): AsyncGenerator<Buffer> {
  const blown = `${SEA_FUSE}:1`;
  let held = Buffer.alloc(0);
  for await (const chunk of createReadStream(file, { highWaterMark: 2 ** 20 })) {
    const bytes = Buffer.concat([held, chunk]);
    const at = bytes.indexOf(blown);
    if (at >= 0) bytes.write("0", at + blown.length - 1);
    // The fuse may lie across two chunks.
    held = bytes.subarray(-blown.length);
    yield bytes.subarray(0, bytes.length - held.length);
  }
  yield held;
}
