import { timestamp } from "../../../shared/clock.ts";
import { messageOf } from "../../../shared/errors.ts";
import { nextTimeOf } from "../../cron.ts";
import { Refusal } from "../../errors.ts";
import type { Transaction } from "../../store/transaction.ts";
import { makeWay, putScheduledRun, type ScheduleDeps } from "./firing.ts";
import {
  type RunEntry,
  type ScheduleRecord,
  scheduleRecords,
  timingOf,
  timingRecords,
  withRun,
} from "./schedule-record.ts";

/** A time that is noticed later than this was missed. */
const LATENESS_ALLOWED_MS = 60_000;
/** The wall clock may jump during a sleep, as a Pi's does when it finds a time server. */
const LONGEST_SLEEP_MS = 15_000;
const IDLE_SLEEP_MS = 3600_000;
/** A clock that goes back by less than this repeats no run. One that goes back further was wrong before. */
const CLOCK_RESET_MS = 24 * 3600_000;
const RETRY_MS = 1000;

/** Lets one start of a schedule finish before the next is decided. */
export type InTurn = <T>(work: () => Promise<T>) => Promise<T>;

/** Starts each schedule when its stored time has come, for the length of one `run`. */
export class Timekeeper {
  constructor(
    private readonly deps: ScheduleDeps,
    private readonly inTurn: InTurn,
  ) {}

  async run(signal: AbortSignal): Promise<void> {
    const { store, clock, log } = this.deps;
    let rest = new AbortController();
    store.watch(timingRecords, signal, () => rest.abort());
    signal.addEventListener("abort", () => rest.abort(), { once: true });
    let lastFailure: string | null = null;
    while (!signal.aborted) {
      rest = new AbortController();
      let cause: string | null = null;
      for (const { id } of store.all(scheduleRecords)) {
        if (signal.aborted) return;
        await this.inTurn(() => this.visit(id)).catch((error) => {
          cause = messageOf(error);
        });
      }
      if (cause && cause !== lastFailure) log.error("Schedules are held up, and will retry", { cause });
      lastFailure = cause;
      await clock.sleep(cause ? RETRY_MS : this.sleepMs(), rest.signal);
    }
  }

  private sleepMs(): number {
    const { store, clock } = this.deps;
    const waits = store
      .all(timingRecords)
      .flatMap(({ next_run_at }) => (next_run_at ? Date.parse(next_run_at) - clock.now() : []));
    return waits.length > 0 ? Math.max(1, Math.min(LONGEST_SLEEP_MS, ...waits)) : IDLE_SLEEP_MS;
  }

  private async visit(id: number): Promise<void> {
    const { store, clock, log } = this.deps;
    const schedule = store.get(scheduleRecords, id);
    const timing = store.get(timingRecords, id);
    if (!schedule || !timing?.next_run_at) return;
    const lateMs = clock.now() - Date.parse(timing.next_run_at);
    if (lateMs < 0 && clock.now() > Date.parse(timing.planned_at) - CLOCK_RESET_MS) return;

    const plan = { next_run_at: await nextTimeOf(schedule), planned_at: timestamp(clock) };
    const advance = (entryOf: (tx: Transaction) => RunEntry | null): Promise<void> =>
      store.transact((tx) => {
        const entry = entryOf(tx);
        const planned = { ...timingOf(tx, id), ...plan };
        tx.put(timingRecords, id, entry ? withRun(planned, entry) : planned);
      });
    const passOver = (status: RunEntry["status"], message: string): Promise<void> => {
      log.warn("A schedule did not run", { schedule: schedule.name, reason: message });
      return advance(() => ({
        at: timing.next_run_at as string,
        status,
        message,
        job_id: null,
        template_run_id: null,
      }));
    };

    if (lateMs < 0) return advance(() => null);
    const isMissed = lateMs > LATENESS_ALLOWED_MS;
    if (isMissed && schedule.missed === "skip")
      return passOver("missed", "The hub was down at that time, or its clock jumped.");
    try {
      await store.transact((tx) => makeWay(this.deps, tx, schedule));
      await advance((tx) => this.start(tx, schedule, isMissed ? timing.next_run_at : null));
    } catch (error) {
      if (!(error instanceof Refusal) || error.status >= 500) throw error;
      await passOver("skipped", error.message);
    }
  }

  private start(tx: Transaction, schedule: ScheduleRecord, missedAt: string | null): RunEntry {
    const entry = putScheduledRun(this.deps, tx, schedule, schedule.by);
    if (!missedAt) return entry;
    return {
      ...entry,
      message: `Makes up for what was missed since ${missedAt}. ${entry.message ?? ""}`.trim(),
    };
  }
}
