import { expect, test, vi } from "vitest";
import { notices } from "../../../hub/alerts/records.ts";
import type { Notifier } from "../../../hub/api/contract/alerts.ts";
import { secrets } from "../../../hub/auth/secrets.ts";
import { ADMIN } from "../../support/job-bench.ts";
import { startHttpReceiver, startMailReceiver } from "../../support/receivers.ts";
import { AlertBench, PAGE } from "./bench.ts";

const first = (bench: AlertBench): Notifier => bench.alerts.notifiers.list(PAGE).data[0] as Notifier;
const LOGIN = { username: "ada", password: "p@ss word" };

test("retries back off, keep their order through a restart, and hold up no other notifier", async () => {
  const [broken, working] = [await startHttpReceiver(), await startHttpReceiver()];
  broken.status = 503;
  const bench = new AlertBench();
  for (const { url } of [broken, working]) await bench.addNotifier({ kind: "webhook", url });
  const id = await bench.add("porch");
  bench.unplug(id);
  await bench.pass(63);
  await expect.poll(() => first(bench).last_error).toBe("The server answered 503. See the server's log.");
  for (const waitS of [5, 10, 20]) {
    const { next_attempt_at } = first(bench);
    expect(Date.parse(next_attempt_at ?? "") - bench.clock.now()).toBe(waitS * 1000);
    await bench.pass(waitS);
    await expect.poll(() => first(bench).next_attempt_at).not.toBe(next_attempt_at);
  }
  expect(broken.requests).toHaveLength(4);
  await expect.poll(() => bench.alerts.notifiers.list(PAGE).data[1]?.pending).toBe(0);
  bench.plug(id);
  await bench.pass(4);
  const both = ["firing offline porch", "resolved offline porch"];
  await expect
    .poll(() => bench.alerts.notifiers.list(PAGE).data.map(({ pending }) => pending))
    .toEqual([2, 0]);

  await bench.restart();
  bench.plug(id);
  broken.status = 200;
  await bench.pass(40);
  await expect.poll(() => first(bench)).toMatchObject({ pending: 0, last_error: null });
  expect([broken.heard(), working.heard()]).toEqual([both, both]);
  await bench.pass(2);
  expect(bench.fleet.store.all(notices)).toEqual([]);
});

test("a deposed leader that has not heard of it yet sends nothing", async () => {
  const receiver = await startHttpReceiver();
  const bench = new AlertBench();
  const confirm = vi.spyOn(bench.fleet.store, "confirm").mockRejectedValue(new Error("deposed"));
  await bench.addNotifier({ kind: "webhook", url: receiver.url });
  await bench.warn(await bench.add("porch"), "undervoltage");
  await bench.pass(10);
  expect(confirm).toHaveBeenCalled();
  expect([receiver.heard(), first(bench).pending]).toEqual([[], 1]);
  confirm.mockRestore();
  await bench.pass(1);
  await expect.poll(receiver.heard).toEqual(["firing undervoltage porch"]);
});

test("a notification is given up after a day, and a full disk does not make it repeat", async () => {
  const receiver = await startHttpReceiver();
  const bench = new AlertBench();
  await bench.addNotifier({ kind: "webhook", url: receiver.url });
  receiver.status = 500;
  await bench.warn(await bench.add("porch"), "undervoltage");
  await bench.pass(5);
  await expect.poll(() => first(bench).last_error).toContain("500");
  bench.fleet.diskFull = true;
  bench.clock.startMs += 86_500_000;
  await bench.pass(1);
  await expect.poll(() => bench.fleet.failedCommits).toBeGreaterThan(0);
  await bench.pass(20);
  bench.fleet.diskFull = false;
  await bench.pass(3);
  expect(first(bench)).toMatchObject({ pending: 0, next_attempt_at: null });
  expect(receiver.requests).toHaveLength(2);
});

test("text from an agent stays text in ntfy and in email", async () => {
  const [ntfy, smtp] = [await startHttpReceiver(), await startMailReceiver()];
  const bench = new AlertBench();
  await bench.setRule({ code: "*", delay_s: 0 });
  await bench.addNotifier({ kind: "ntfy", url: `${ntfy.url}/pis`, token: "tk_1" });
  await bench.addNotifier({
    kind: "email",
    url: `smtp://ada:p%40ss%20word@${smtp.host}`,
    to: ["ada@fleet.test"],
  });
  const warnings = [{ code: "x\r\nBcc: eve@fleet.test", message: "<b>hi</b>\r\n.\r\nQUIT" }];
  await bench.add("küche", { warnings });
  await bench.pass(5);
  await expect.poll(() => [ntfy.requests.length, smtp.mails.length]).toEqual([1, 1]);

  const title = Buffer.from("Alert: x\\x0d\\x0aBcc: eve@fleet.test on küche").toString("base64");
  expect(ntfy.requests[0]).toMatchObject({
    path: "/pis",
    headers: { title: `=?UTF-8?B?${title}?=`, authorization: "Bearer tk_1", priority: "high" },
    body: "<b>hi</b>\\x0d\\x0a.\\x0d\\x0aQUIT\nSince: 2026-01-05T12:00:01.000Z\nNodes: küche",
  });
  expect(smtp.mails[0]?.to).toEqual(["ada@fleet.test"]);
  expect(smtp.mails[0]?.headers).toContain("Content-Type: text/plain");
  expect(smtp.mails[0]?.headers).not.toMatch(/^Bcc/im);
  expect(smtp.mails[0]?.body).toContain("<b>hi</b>\\x0d\\x0a.\\x0d\\x0aQUIT");
});

test("a test says why it failed, and nothing but the secrets holds a URL or a password", async () => {
  const [http, gone] = [await startHttpReceiver(), await startHttpReceiver()];
  const [smtp, smtps] = [await startMailReceiver(), await startMailReceiver({ secure: true })];
  gone.close();
  http.status = 302;
  const bench = new AlertBench();
  const mail = { kind: "email", to: ["ada@fleet.test"], ...LOGIN };
  const cases: [object, RegExp][] = [
    [{ kind: "webhook", url: `${http.url}/hush`, ...LOGIN }, /302. Redirects are not followed/],
    [{ kind: "ntfy", url: `${gone.url}/hush` }, /was refused.*ECONNREFUSED/],
    [{ ...mail, url: gone.url.replace("http", "smtp") }, /was refused/],
    [{ ...mail, url: `smtp://${smtp.host}`, password: "hush" }, /535. Check the username/],
    [{ ...mail, url: `smtps://${smtps.host}` }, /certificate/],
  ];
  for (const [notifier, error] of cases) {
    const id = await bench.addNotifier(notifier);
    expect(await bench.alerts.notifiers.test(ADMIN, id)).toEqual({
      delivered: false,
      error: expect.stringMatching(error),
    });
  }
  expect(http.requests).toMatchObject([{ headers: { authorization: `Basic ${btoa("ada:p@ss word")}` } }]);
  const records = bench.fleet.committed.filter(({ collection }) => collection !== secrets.name);
  expect(JSON.stringify([records, bench.logged, bench.alerts.notifiers.list(PAGE)])).not.toMatch(
    /hush|p@ss|127\.0/,
  );

  http.status = 200;
  expect(await bench.alerts.notifiers.test(ADMIN, 1)).toEqual({ delivered: true, error: null });
  expect(first(bench).last_error).toBeNull();
  await bench.alerts.notifiers.remove(ADMIN, 1);
  expect(bench.fleet.store.all(secrets)).toHaveLength(cases.length - 1);
});

test.each([
  [{ kind: "webhook", url: "hush" }, "Use one like https://"],
  [{ kind: "webhook", url: "smtp://127.0.0.1" }, "Use one like https://"],
  [{ kind: "ntfy", url: "http://127.0.0.1" }, "names no topic"],
  [{ kind: "email", url: "smtp://127.0.0.1" }, "needs a recipient"],
  [{ kind: "email", url: "smtp://127.0.0.1", to: ["a@b.test\r\nBcc: c@d.test"] }, "bare address"],
  [{ kind: "email", url: "smtp://127.0.0.1?to=a@b.test%0d%0aBcc:c@d.test" }, "bare addresses"],
  [{ kind: "email", url: "smtp://127.0.0.1?to=a@b.test&secure=true" }, "takes only"],
  [{ kind: "webhook", url: "http://a:100%@127.0.0.1" }, "stray %"],
])("a notifier that cannot work is refused: %j", async (notifier, remedy) => {
  await expect(new AlertBench().addNotifier(notifier)).rejects.toThrow(remedy);
});
