import type { ScheduledTask, TaskOptions } from "node-cron";
import { messageOf } from "../shared/errors.ts";
import type { Logger } from "../shared/log.ts";
import { Refusal } from "./errors.ts";

export interface Timetable {
  /** Five fields, or six with seconds first. */
  cron: string;
  /** An IANA name, such as Europe/Berlin. */
  time_zone: string;
}

export interface CronTask {
  nextRun(): string | null;
}

// A busy Pi should run a task late rather than drop it.
const LATENESS_ALLOWED_MS = 60_000;

export const localTimeZone = (): string => Intl.DateTimeFormat().resolvedOptions().timeZone ?? "UTC";

/** Refuses a timetable that cannot be read, or whose time never comes. */
export async function checkTimetable(timetable: Timetable): Promise<void> {
  const { cron, time_zone } = timetable;
  try {
    new Intl.DateTimeFormat("en", { timeZone: time_zone });
  } catch {
    throw new Refusal(
      "bad_request",
      `"${time_zone}" is not a time zone. Use a name like Europe/Berlin or UTC.`,
    );
  }
  let task: ScheduledTask | undefined;
  try {
    // The library writes out every range before it checks one, which for 0-99999999 takes all memory.
    if (/[1-9]\d{3}/.test(cron)) throw new Error("a number in it is too large");
    task = await createTask(timetable, async () => {}, {});
    task.getNextRuns(1);
  } catch (error) {
    throw new Refusal(
      "bad_request",
      `"${cron}" is not a cron expression whose time will come (${messageOf(error)}). Give minute, hour, day, month and weekday, like "0 3 * * *".`,
    );
  } finally {
    await task?.destroy();
  }
}

/** The first time after the present, by the real clock. */
export async function nextTimeOf(timetable: Timetable): Promise<string> {
  const task = await createTask(timetable, async () => {}, {});
  try {
    return (task.getNextRuns(1)[0] as Date).toISOString();
  } finally {
    await task.destroy();
  }
}

/** Runs `work` at each time until the signal aborts. A time is skipped while the last run is still going. */
export async function startCron(
  timetable: Timetable,
  { log, signal }: { log: Logger; signal: AbortSignal },
  work: () => Promise<void>,
): Promise<CronTask> {
  const fields = { cron: timetable.cron, time_zone: timetable.time_zone };
  const quietly = (message: string | Error): void => log.debug(messageOf(message), fields);
  const task = await createTask(timetable, work, {
    noOverlap: true,
    missedExecutionTolerance: LATENESS_ALLOWED_MS,
    logger: {
      debug: quietly,
      info: quietly,
      warn: quietly,
      error: (message, cause) =>
        log.error("A scheduled task failed", { ...fields, error: messageOf(cause ?? message) }),
    },
  });
  if (signal.aborted) {
    await task.destroy();
  } else {
    signal.addEventListener("abort", () => void task.destroy(), { once: true });
    await task.start();
  }
  return { nextRun: () => task.getNextRun()?.toISOString() ?? null };
}

async function createTask(
  { cron, time_zone }: Timetable,
  work: () => Promise<void>,
  options: TaskOptions,
): Promise<ScheduledTask> {
  // Most hubs have no schedule, and are spared its memory.
  const library = await import("node-cron");
  return library.createTask(cron, work, { ...options, timezone: time_zone });
}
