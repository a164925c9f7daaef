import { expect, onTestFinished, test } from "vitest";
import { checkTimetable, startCron } from "../../hub/cron.ts";
import { createLogger } from "../../shared/log.ts";

function running(): { log: ReturnType<typeof createLogger>; signal: AbortSignal; lines: string[] } {
  const life = new AbortController();
  onTestFinished(() => life.abort());
  const lines: string[] = [];
  return { log: createLogger("debug", "text", (line) => lines.push(line)), signal: life.signal, lines };
}

test.each([
  ["every day", "UTC", /not a cron expression/],
  ["61 * * * *", "UTC", /not a cron expression/],
  ["*/0 * * * *", "UTC", /not a cron expression/],
  ["0 0 31 2 *", "UTC", /whose time will come/],
  ["0 3 * * *", "Mars/Olympus", /not a time zone/],
])("%s in %s is refused", async (cron, time_zone, message) => {
  await expect(checkTimetable({ cron, time_zone })).rejects.toThrow(message);
});

test("times are read in the timetable's zone", async () => {
  const timetable = { cron: "0 3 * * *", time_zone: "Asia/Kolkata" };
  await checkTimetable(timetable);
  const task = await startCron(timetable, running(), async () => {});
  expect(task.nextRun()).toMatch(/T21:30:00/);
});

test("a time is skipped while the last run is still going", async () => {
  const context = running();
  let runs = 0;
  await startCron({ cron: "* * * * * *", time_zone: "UTC" }, context, () => {
    runs++;
    return new Promise(() => {});
  });
  await expect.poll(() => context.lines.join("")).toMatch(/overlap/i);
  expect(runs).toBe(1);
});
