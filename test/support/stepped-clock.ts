import { setImmediate as nextTurn } from "node:timers/promises";
import type { Clock } from "../../shared/clock.ts";

/** Time that stands still until the test moves it, beside sockets that are real. */
export class SteppedClock implements Clock {
  private time = 0;
  private readonly sleepers = new Set<{ until: number; wake(): void }>();

  now(): number {
    return this.time;
  }

  monotonic(): number {
    return this.time;
  }

  /** How long each pending sleep has left, shortest first. */
  get pending(): number[] {
    return [...this.sleepers].map(({ until }) => until - this.time).sort((a, b) => a - b);
  }

  sleep(ms: number, signal: AbortSignal): Promise<void> {
    return new Promise((resolve) => {
      if (signal.aborted) return resolve();
      const wake = (): void => {
        this.sleepers.delete(sleeper);
        signal.removeEventListener("abort", wake);
        resolve();
      };
      const sleeper = { until: this.time + ms, wake };
      this.sleepers.add(sleeper);
      signal.addEventListener("abort", wake);
    });
  }

  async advance(ms: number): Promise<void> {
    const end = this.time + ms;
    for (;;) {
      const [next] = [...this.sleepers].sort((a, b) => a.until - b.until);
      if (!next || next.until > end) break;
      this.time = next.until;
      next.wake();
      await nextTurn();
    }
    this.time = end;
  }
}
