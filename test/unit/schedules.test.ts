import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { NewSchedule, type Schedule } from "../../hub/api/contract/schedules.ts";
import { nextTimeOf } from "../../hub/cron.ts";
import { AutomationBench, sh, until } from "../support/automation-bench.ts";
import { ADMIN, OPERATOR, VIEWER } from "../support/job-bench.ts";

beforeEach(() => void vi.setSystemTime("2027-01-10T12:00:00Z"));
afterEach(() => void vi.useRealTimers());

const NIGHTLY = { name: "nightly", cron: "0 3 * * *", time_zone: "Europe/Berlin", targets: { all: true } };

function write(bench: AutomationBench, fields: object = {}, caller = ADMIN, id?: number): Promise<Schedule> {
  return bench.schedules.write(caller, NewSchedule.parse({ ...NIGHTLY, job: sh("tidy"), ...fields }), id);
}

const read = (bench: AutomationBench, id = 1): Schedule => bench.schedules.get(ADMIN, id);

/** Moves the clock to the first schedule's next time, and waits until the hub has dealt with it. */
async function nextNight(bench: AutomationBench): Promise<void> {
  const time = read(bench).next_run_at as string;
  vi.setSystemTime(time);
  await until(() => read(bench).next_run_at).not.toBe(time);
}

test("a schedule runs at its time in its zone, and leaves out nodes in maintenance even by name", async () => {
  const bench = new AutomationBench();
  const [porch, shed] = [await bench.pi("porch"), await bench.pi("shed", { maintenance: true })];
  const made = await write(bench, { targets: { names: ["porch", "shed"] } });
  expect(made).toMatchObject({ next_run_at: "2027-01-11T02:00:00.000Z", last_run: null });
  await nextNight(bench);
  await until(() => read(bench).last_run).toMatchObject({
    at: made.next_run_at,
    status: "succeeded",
    job_id: 1,
  });
  expect([porch.ran, shed.ran]).toEqual([["tidy"], []]);
  expect(bench.base.job(1).origin).toBe("schedule:1");
  expect(bench.schedules.get(VIEWER, 1).job).toEqual({ kind: "exec", summary: null, params: null });
});

test("a time that summer time leaves out is passed over, and one that it repeats comes once", async () => {
  const timetable = { cron: "30 2 * * *", time_zone: "Europe/Berlin" };
  vi.setSystemTime("2027-03-27T12:00:00Z");
  expect(await nextTimeOf(timetable)).toBe("2027-03-29T00:30:00.000Z");
  vi.setSystemTime("2027-10-30T12:00:00Z");
  const repeated = await nextTimeOf(timetable);
  expect(repeated).toMatch(/^2027-10-31T0[01]:30/);
  vi.setSystemTime(repeated);
  expect(await nextTimeOf(timetable)).toBe("2027-11-01T01:30:00.000Z");
});

test("runs do not overlap", async () => {
  const bench = new AutomationBench();
  const pi = await bench.pi("porch");
  pi.holding.add("tidy");
  await write(bench, { job: { kind: "exec", params: { shell: "tidy", timeout_s: 500_000 } } });
  await nextNight(bench);
  await until(() => pi.ran).toEqual(["tidy"]);
  await nextNight(bench);
  expect(read(bench).last_run).toMatchObject({
    status: "skipped",
    message: expect.stringContaining("(job 1) is still going"),
  });
  await expect(bench.schedules.runNow(ADMIN, 1)).rejects.toMatchObject({ status: 409 });

  // Offline in the middle of its command, it holds up nobody else.
  bench.base.disconnect(pi.id);
  const other = await bench.pi("shed");
  await nextNight(bench);
  await until(() => other.ran).toEqual(["tidy"]);
  expect(bench.base.job(2).target_count).toBe(1);
});

test.each(["job", "template"])("runs of a %s do not pile up behind an offline Pi", async (what) => {
  const bench = new AutomationBench();
  const [present, away, repaired] = [
    await bench.pi("a"),
    await bench.offlinePi("b"),
    await bench.offlinePi("c"),
  ];
  await write(
    bench,
    what === "job" ? {} : { job: null, template: { id: await bench.save({ steps: [sh("tidy")] }) } },
  );
  for (const night of [1, 2, 3]) {
    await nextNight(bench);
    await until(
      () => (what === "job" ? bench.base.job(night) : bench.templates.runs.get(night)).counts.succeeded,
    ).toBe(1);
  }
  await bench.base.changeNode(repaired.id, { maintenance: true });
  for (const pi of [away, repaired]) pi.connect();
  await until(() => read(bench).recent_runs.map(({ status }) => status)).toEqual(Array(3).fill("succeeded"));
  expect([present.ran.length, away.ran.length, repaired.ran.length]).toEqual([3, 1, 0]);
});

test("times that the hub missed are skipped, or made up for once", async () => {
  const bench = new AutomationBench();
  const pi = await bench.pi("porch");
  await write(bench);
  await write(bench, { name: "backup", job: sh("backup"), missed: "run_once" });
  await bench.stop();
  vi.setSystemTime("2027-01-14T12:00:00Z");
  bench.start();
  pi.connect();
  await until(() => read(bench, 2).last_run?.status).toBe("succeeded");
  expect(read(bench)).toMatchObject({
    recent_runs: [{ status: "missed", at: "2027-01-11T02:00:00.000Z" }],
    next_run_at: "2027-01-15T02:00:00.000Z",
  });
  expect(pi.ran).toEqual(["backup"]);
  await expect(write(bench, { name: "off", job: { kind: "shutdown" }, missed: "run_once" })).rejects.toThrow(
    "never fires late",
  );
});

test("a clock that steps back repeats no run, and one that was years ahead does not stall the schedule", async () => {
  const bench = new AutomationBench();
  await bench.pi("porch");
  await write(bench);
  await nextNight(bench);
  vi.setSystemTime("2027-01-11T01:00:00Z");
  await bench.stop();
  bench.start();
  await bench.settle();
  expect(read(bench).next_run_at).toBe("2027-01-12T02:00:00.000Z");
  vi.setSystemTime("2025-06-01T12:00:00Z");
  await until(() => read(bench).next_run_at).toBe("2025-06-02T01:00:00.000Z");
  expect(read(bench).recent_runs).toHaveLength(1);
});

test("a paused schedule runs only by hand, and misses nothing", async () => {
  const bench = new AutomationBench();
  await bench.pi("porch");
  await write(bench, { missed: "run_once" });
  expect((await bench.schedules.setPaused(OPERATOR, 1, true)).next_run_at).toBeNull();
  vi.setSystemTime("2027-01-14T12:00:00Z");
  expect((await bench.schedules.runNow(OPERATOR, 1)).job_id).toBe(1);
  expect(await bench.schedules.setPaused(OPERATOR, 1, false)).toMatchObject({
    next_run_at: "2027-01-15T02:00:00.000Z",
    recent_runs: [{ job_id: 1 }],
    role: "admin",
  });
});

test("a run has the rights of whoever last wrote the schedule", async () => {
  const bench = new AutomationBench();
  const [hub, pi] = [await bench.pi("hub", { node_type: "controller" }), await bench.pi("porch")];
  await expect(write(bench, { targets: { names: ["hub"] } }, OPERATOR)).rejects.toMatchObject({
    status: 403,
  });
  await write(bench, {}, OPERATOR);
  await nextNight(bench);
  await bench.base.ended(1);
  await bench.schedules.runNow(ADMIN, 1);
  await bench.base.ended(2);
  expect([hub.ran, pi.ran]).toEqual([[], ["tidy", "tidy"]]);

  await write(bench, {}, ADMIN, 1);
  await nextNight(bench);
  await bench.base.ended(3);
  expect(hub.ran).toEqual(["tidy"]);
  expect(bench.schedules.get(OPERATOR, 1).job?.params).toBeNull();
  await expect(bench.schedules.runNow(OPERATOR, 1)).rejects.toMatchObject({ status: 403 });
  await expect(bench.schedules.remove(OPERATOR, 1)).rejects.toMatchObject({ status: 403 });

  const id = await bench.save({ steps: [sh("operator's")] }, OPERATOR);
  await write(bench, { job: null, template: { id } }, ADMIN, 1);
  await nextNight(bench);
  await bench.ended(1);
  expect([hub.ran, pi.ran.at(-1)]).toEqual([["tidy"], "operator's"]);
});

test("a schedule follows a replaced node, and says when it has none", async () => {
  const bench = new AutomationBench();
  const old = await bench.pi("porch");
  await write(bench, { targets: { ids: [old.id] } });
  await bench.base.removeNode(old.id);
  await nextNight(bench);
  expect(read(bench).last_run).toMatchObject({
    status: "skipped",
    message: expect.stringContaining("match no node"),
  });
  const successor = await bench.pi("porch", { former_ids: [old.id] });
  await nextNight(bench);
  await until(() => successor.ran).toEqual(["tidy"]);
});

test("bad schedules are refused, and what a schedule needs cannot be deleted", async () => {
  const bench = new AutomationBench();
  const { files } = bench.base.jobs;
  await expect(write(bench, { cron: "0 3 31 2 *" })).rejects.toThrow("not a cron expression");
  await expect(write(bench, { time_zone: "Mars/Olympus" })).rejects.toThrow("not a time zone");
  await expect(write(bench, { targets: { names: ["nobody"] } })).rejects.toThrow('no node named "nobody"');
  await expect(write(bench, { targets: { tags: [] } })).rejects.toThrow("targets are empty");
  const { id: file_id } = await files.begin(ADMIN, { name: "motd", size: 0 });
  await write(bench, { job: { kind: "file", params: { action: "push", file_id, path: "/etc/motd" } } });
  await expect(write(bench)).rejects.toThrow('named "nightly" already');
  await expect(files.remove(ADMIN, file_id)).rejects.toThrow('The schedule "nightly" pushes file 1');
  const id = await bench.save({ steps: [sh("true")] });
  await write(bench, { job: null, template: { id } }, ADMIN, 1);
  await files.remove(ADMIN, file_id);
  await expect(bench.templates.remove(ADMIN, id)).rejects.toThrow('needed by the schedule "nightly"');
});
