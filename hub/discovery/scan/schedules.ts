import { aborted, type Clock, timestamp } from "../../../shared/clock.ts";
import { messageOf } from "../../../shared/errors.ts";
import type { Logger } from "../../../shared/log.ts";
import type { NewScanSchedule, ScanSchedule } from "../../api/contract/scans.ts";
import { type Actor, type Audit, actorLabel } from "../../auth/audit.ts";
import { type CronTask, checkTimetable, localTimeZone, startCron } from "../../cron.ts";
import { Refusal } from "../../errors.ts";
import type { Collection } from "../../store/collection.ts";
import type { Store } from "../../store/store.ts";
import { parseRange } from "./address-range.ts";
import type { Scans } from "./scans.ts";

const MAX_SCHEDULES = 50;

type ScheduleRecord = Omit<ScanSchedule, "next_run">;
export const scanSchedules: Collection<ScheduleRecord> = { name: "scan_schedules", kept: "memory" };

interface SchedulesDeps {
  store: Store;
  audit: Audit;
  scans: Scans;
  clock: Clock;
  log: Logger;
}

/** A leader service: keeps a timer for each stored schedule. */
export class ScanSchedules {
  private readonly timers = new Map<number, { stop: AbortController; task: Promise<CronTask | null> }>();

  constructor(private readonly deps: SchedulesDeps) {}

  async run(signal: AbortSignal): Promise<void> {
    const { store } = this.deps;
    for (const schedule of store.all(scanSchedules)) this.arm(schedule);
    store.watch(scanSchedules, signal, (after, _before, key) => {
      this.disarm(Number(key));
      if (after) this.arm(after);
    });
    await aborted(signal);
    for (const id of [...this.timers.keys()]) this.disarm(id);
  }

  list(): Promise<ScanSchedule[]> {
    const schedules = this.deps.store.all(scanSchedules).sort((a, b) => a.id - b.id);
    return Promise.all(schedules.map((schedule) => this.view(schedule)));
  }

  async create(actor: Actor, input: NewScanSchedule): Promise<ScanSchedule> {
    const { store, audit, clock } = this.deps;
    const { cidr } = parseRange(input.cidr);
    const plan = { ...input, cidr, time_zone: input.time_zone || localTimeZone() };
    await checkTimetable(plan);
    const schedule = await store.transact((tx) => {
      if (tx.all(scanSchedules).length >= MAX_SCHEDULES)
        throw new Refusal(
          "conflict",
          `There are ${MAX_SCHEDULES} scheduled scans already. Remove one first.`,
        );
      const id = tx.nextId(scanSchedules);
      const record = { id, ...plan, created_by: actorLabel(actor), created_at: timestamp(clock) };
      tx.put(scanSchedules, id, record);
      audit.record(tx, actor, "scan_schedule.create", cidr, { id, ...plan });
      return record;
    });
    return this.view(schedule);
  }

  remove(actor: Actor, id: number): Promise<void> {
    return this.deps.store.transact((tx) => {
      const schedule = tx.get(scanSchedules, id);
      if (!schedule)
        throw new Refusal(
          "not_found",
          `There is no scheduled scan ${id}. GET /api/v1/discovery/schedules lists them.`,
        );
      tx.delete(scanSchedules, id);
      this.deps.audit.record(tx, actor, "scan_schedule.delete", schedule.cidr, { id });
    });
  }

  private async view(schedule: ScheduleRecord): Promise<ScanSchedule> {
    return { ...schedule, next_run: (await this.timers.get(schedule.id)?.task)?.nextRun() ?? null };
  }

  private arm(schedule: ScheduleRecord): void {
    const { scans, log } = this.deps;
    const stop = new AbortController();
    const scan = async (): Promise<void> => scans.runScheduled(schedule, schedule.created_by, schedule.id);
    const task = startCron(schedule, { log, signal: stop.signal }, scan).catch((error) => {
      log.error("A scheduled scan cannot run. Remove it and add it again", {
        id: schedule.id,
        error: messageOf(error),
      });
      return null;
    });
    this.timers.set(schedule.id, { stop, task });
  }

  private disarm(id: number): void {
    this.timers.get(id)?.stop.abort();
    this.timers.delete(id);
  }
}
