import { setMaxListeners } from "node:events";

/** Work that only the leading hub does. It rebuilds itself from the store each time that it is run. */
export interface LeaderService {
  run(signal: AbortSignal): Promise<void>;
}

/**
 * Runs the services for one term: until the signal aborts, or one of them fails. They start in order
 * and are told to stop in the same order. A hub that is alone leads for as long as it lives.
 */
export async function lead(services: readonly LeaderService[], signal: AbortSignal): Promise<void> {
  const term = new AbortController();
  setMaxListeners(0, term.signal);
  const end = (): void => term.abort();
  if (signal.aborted) return;
  signal.addEventListener("abort", end);
  const runs = services.map((service) => service.run(term.signal));
  try {
    await Promise.all(runs);
  } finally {
    end();
    signal.removeEventListener("abort", end);
    await Promise.allSettled(runs);
  }
}
