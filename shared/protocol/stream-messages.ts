import * as z from "zod/mini";

const stream = z.int().check(z.positive(), z.maximum(0xffffffff));

/** Both sides send these. The bytes travel in binary frames: a 32-bit big-endian stream id, then data. */
export const STREAM_MESSAGES = [
  z.object({
    type: z.literal("stream_open"),
    stream,
    kind: z.string().check(z.maxLength(64)),
    params: z.unknown(),
  }),
  /** The reader has taken so many bytes, and the writer may send as many more. */
  z.object({ type: z.literal("stream_credit"), stream, bytes: z.int().check(z.positive()) }),
  /** The sender has no more to write. The other direction stays open. */
  z.object({ type: z.literal("stream_end"), stream }),
  /** The sender has dropped the stream. */
  z.object({ type: z.literal("stream_reset"), stream, reason: z.string().check(z.maxLength(1000)) }),
] as const;

export type StreamMessage = z.infer<(typeof STREAM_MESSAGES)[number]>;
