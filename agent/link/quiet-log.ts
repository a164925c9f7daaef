import type { Clock } from "../../shared/clock.ts";
import type { Logger } from "../../shared/log.ts";

const REMINDER_MS = 3600_000;
const MAX_REMEMBERED = 100;

export interface QuietLogger extends Logger {
  /** After a recovery, the same trouble is news again. */
  forgetWarnings(): void;
}

/** Repeats a warning once an hour, and at debug level in between: a Pi's journal is on its SD card. */
export function quietLogger(log: Logger, clock: Clock): QuietLogger {
  const warnedAt = new Map<string, number>();
  return {
    ...log,
    warn(message, fields): void {
      const key = JSON.stringify([message, fields]);
      const now = clock.monotonic();
      if (now - (warnedAt.get(key) ?? Number.NEGATIVE_INFINITY) < REMINDER_MS) {
        log.debug(message, fields);
        return;
      }
      if (warnedAt.size >= MAX_REMEMBERED) warnedAt.clear();
      warnedAt.set(key, now);
      log.warn(message, fields);
    },
    forgetWarnings: () => warnedAt.clear(),
  };
}
