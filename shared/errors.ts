/** The user asked for something impossible. A program prints the message and exits with 2. */
export class UsageError extends Error {}

export function messageOf(error: unknown): string {
  // A failed dual-stack connect is an AggregateError with no message of its own.
  if (error instanceof AggregateError && !error.message) return error.errors.map(messageOf).join("; ");
  return error instanceof Error ? error.message : String(error);
}

/** The `ENOENT`-style code of a system error. */
export function codeOf(error: unknown): string | undefined {
  return error instanceof Error && "code" in error && typeof error.code === "string" ? error.code : undefined;
}
