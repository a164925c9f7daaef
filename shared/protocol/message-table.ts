import type * as z from "zod/mini";

/** The peer broke the protocol. Only its own socket is closed. */
export class ProtocolError extends Error {}

type MessageSchema = z.ZodMiniObject<{ type: z.ZodMiniLiteral<string> }>;

/**
 * Makes the parser of one direction's text frames. Unknown fields are dropped and an unknown type gives
 * null, so that either side may be the newer one. Anything else that does not fit is a ProtocolError.
 */
export function messageTable<Schema extends MessageSchema>(
  schemas: readonly Schema[],
): (frame: string) => z.infer<Schema> | null {
  const byType = new Map(schemas.map((schema) => [schema.shape.type.def.values[0], schema]));
  return (frame) => {
    let message: unknown;
    try {
      message = JSON.parse(frame);
    } catch {
      throw new ProtocolError("a frame is not JSON");
    }
    const type = (message as { type?: unknown } | null)?.type;
    if (typeof type !== "string") throw new ProtocolError("a frame has no type");
    const parsed = byType.get(type)?.safeParse(message);
    if (!parsed) return null;
    if (parsed.success) return parsed.data as z.infer<Schema>;
    throw new ProtocolError(`a ${type} message has a bad ${parsed.error.issues[0]?.path.join(".")}`);
  };
}
