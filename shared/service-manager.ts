import { writeSync } from "node:fs";
import { type Clock, every } from "./clock.ts";

const PINGS_PER_DEADLINE = 4;

/** sd_notify(3), on the socket that our units open for the program. Elsewhere it does nothing. */
export class ServiceManager {
  private lastStatus = "";

  private constructor(
    private readonly fd: number | null,
    private readonly watchdogMs: number,
  ) {}

  /** Takes systemd's variables out of `environment`, since they would mislead the program's children. */
  static take(environment: NodeJS.ProcessEnv): ServiceManager {
    const { NOTIFY_FD, WATCHDOG_USEC } = environment;
    for (const name of ["NOTIFY_FD", "WATCHDOG_USEC", "WATCHDOG_PID"]) delete environment[name];
    return NOTIFY_FD
      ? new ServiceManager(Number(NOTIFY_FD), Number(WATCHDOG_USEC ?? 0) / 1000)
      : new ServiceManager(null, 0);
  }

  get isPresent(): boolean {
    return this.fd !== null;
  }

  /** Says that the program is ready, and then that its event loop turns, until the signal aborts. */
  async stayReady(clock: Clock, signal: AbortSignal): Promise<void> {
    this.send("READY=1");
    if (this.watchdogMs > 0)
      await every(clock, this.watchdogMs / PINGS_PER_DEADLINE, signal, () => this.send("WATCHDOG=1"));
  }

  /** The line that `systemctl status` shows. */
  setStatus(status: string): void {
    if (status !== this.lastStatus) this.send(`STATUS=${status}`);
    this.lastStatus = status;
  }

  private send(message: string): void {
    try {
      if (this.fd !== null) writeSync(this.fd, message);
    } catch {
      // If systemd misses what it needs, it restarts the program with a new socket.
    }
  }
}
