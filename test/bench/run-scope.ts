import type { Scope } from "../support/scope.ts";

/** Runs `work`, and then stops all that it started. If this process is killed, the lab's janitors do that. */
export async function withScope<Result>(work: (scope: Scope) => Promise<Result>): Promise<Result> {
  const cleanups: (() => unknown)[] = [];
  try {
    return await work({ defer: (cleanup) => void cleanups.push(cleanup), showOnFailure: () => {} });
  } finally {
    for (const cleanup of cleanups.reverse()) await cleanup();
  }
}

/** Progress goes to stderr, so that stdout is the table alone. */
export function note(text: string): void {
  console.error(`[${String(Math.round(performance.now() / 1000)).padStart(4)} s] ${text}`);
}

export function times<Item>(count: number, make: (index: number) => Item | Promise<Item>): Promise<Item[]> {
  return Promise.all(Array.from({ length: count }, (_, index) => make(index)));
}
