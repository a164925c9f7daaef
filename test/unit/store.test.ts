import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { type Collection, sortableKey } from "../../hub/store/collection.ts";
import { openDatabase } from "../../hub/store/database-file.ts";
import { MIGRATIONS } from "../../hub/store/migrations.ts";
import { Replica } from "../../hub/store/replica.ts";
import { openStorage } from "../../hub/store/storage.ts";
import { type CommitLog, localCommitLog, Store } from "../../hub/store/store.ts";
import { createLogger } from "../../shared/log.ts";
import { scratchDir } from "../support/scope.ts";

const log = createLogger("error", "text");
const pets: Collection<{ name: string; kind?: string }, "name"> = {
  name: "pets",
  kept: "memory",
  indexes: { name: (pet) => [pet.name] },
};
const lines: Collection<string> = { name: "lines", kept: "disk" };

function open(dir = scratchDir(), collections: Collection<unknown>[] = [pets, lines]) {
  const storage = openStorage(dir, collections, log);
  let closed: Promise<void> | undefined;
  const close = () => {
    closed ??= storage.close();
    return closed;
  };
  onTestFinished(close);
  return { store: storage.store, dir, close };
}

function storeWith(wrap: (log: CommitLog) => CommitLog) {
  const db = openDatabase(join(scratchDir(), "hub.db"));
  onTestFinished(() => db.close());
  const replica = new Replica(db, [pets, lines], () => {});
  replica.load();
  return new Store(replica, wrap(localCommitLog(replica)));
}

describe("transactions", () => {
  test("see queued changes, which readers outside see only once committed", async () => {
    const { store } = open();
    const adopt = (name: string) =>
      store.transact((tx) => {
        if (tx.find(pets, "name", name).length > 0) return "taken";
        const id = tx.nextId(pets);
        tx.put(pets, id, { name });
        return id;
      });
    const outcomes = Promise.all([adopt("rex"), adopt("rex"), adopt("tom")]);
    expect(store.all(pets)).toEqual([]);
    expect(await outcomes).toEqual([1, "taken", 2]);
    expect(store.all(pets)).toEqual([{ name: "rex" }, { name: "tom" }]);
  });

  test("keep indexes right through a queued rename and delete", async () => {
    const { store } = open();
    await store.transact((tx) => {
      for (const id of [1, 2, 3]) tx.put(pets, id, { name: "rex" });
    });
    void store.transact((tx) => tx.put(pets, 1, { name: "tom" }));
    void store.transact((tx) => tx.delete(pets, 2));
    const seen = await store.transact((tx) => [tx.find(pets, "name", "rex").length, tx.all(pets).length]);
    expect(seen).toEqual([1, 2]);
    expect(store.find(pets, "name", "rex")).toHaveLength(1);
    expect(store.find(pets, "name", "tom")).toHaveLength(1);
  });

  test("change nothing when they throw or are too large", async () => {
    const { store } = open();
    const throwing = store.transact((tx) => {
      tx.put(pets, tx.nextId(pets), { name: "rex" });
      throw new Error("no");
    });
    await expect(throwing).rejects.toThrow("no");
    const many = store.transact((tx) => {
      for (let id = 0; id <= 100; id++) tx.put(lines, id, "x");
    });
    await expect(many).rejects.toMatchObject({ status: 413 });
    await expect(store.transact((tx) => tx.put(lines, 1, "x".repeat(1e6)))).rejects.toMatchObject({
      status: 413,
    });
    expect([store.all(pets), store.count(lines), store.lastId(pets)]).toEqual([[], 0, 0]);
  });

  test("share one commit with their neighbours", async () => {
    const groups: number[] = [];
    const store = storeWith((inner) => ({
      commit: (transactions) => {
        groups.push(transactions.length);
        return inner.commit(transactions);
      },
    }));
    await Promise.all(Array.from({ length: 50 }, (_, id) => store.transact((tx) => tx.put(lines, id, "x"))));
    expect(groups).toEqual([50]);
  });

  test("fail together with all that is queued behind a failed group, and the store goes on", async () => {
    let fail: ((error: Error) => void) | undefined;
    const store = storeWith((inner) => ({
      commit: (transactions) =>
        fail
          ? inner.commit(transactions)
          : new Promise((_, reject) => {
              fail = reject;
            }),
    }));
    const first = store.transact((tx) => tx.put(pets, tx.nextId(pets), { name: "rex" }));
    await expect.poll(() => fail).toBeDefined();
    const reader = store.transact((tx) => tx.get(pets, 1));
    fail?.(new Error("disk full"));
    const failure = {
      status: "rejected",
      reason: { status: 503, message: expect.stringContaining("disk full") },
    };
    expect(await Promise.allSettled([first, reader])).toMatchObject([failure, failure]);
    expect(store.writeFailure).toContain("disk full");
    expect(await store.transact((tx) => tx.nextId(pets))).toBe(1);
    expect([store.all(pets), store.writeFailure]).toEqual([[], null]);
  });

  test("tell watchers what was and what is", async () => {
    const { store } = open();
    const watching = new AbortController();
    const seen: unknown[] = [];
    store.watch(pets, watching.signal, (after, before, key) => seen.push([key, before?.name, after?.name]));
    await store.transact((tx) => tx.put(pets, 1, { name: "rex" }));
    await store.transact((tx) => tx.delete(pets, 1));
    watching.abort();
    await store.transact((tx) => tx.put(pets, 2, { name: "tom" }));
    expect(seen).toEqual([
      ["1", undefined, "rex"],
      ["1", "rex", undefined],
    ]);
  });
});

test("a range is read in key order, under its prefix alone", async () => {
  const { store } = open();
  await store.transact((tx) => {
    for (const [job, node] of [
      [1, 10],
      [1, 2],
      [1, 3],
      [11, 1],
    ])
      tx.put(lines, sortableKey(job, node), `${job}.${node}`);
  });
  const prefix = sortableKey(1);
  expect(store.range(lines, { prefix })).toEqual(["1.2", "1.3", "1.10"]);
  expect(store.range(lines, { prefix, descending: true, limit: 1, offset: 1 })).toEqual(["1.3"]);
  expect(store.count(lines, prefix)).toBe(3);
});

describe("versions", () => {
  const petsV2 = { ...pets, upgrades: [(old) => ({ ...old, kind: "dog" })] };

  test("old records are upgraded as they are read, and newer ones are refused", async () => {
    const first = open();
    await first.store.transact((tx) => tx.put(pets, 1, { name: "rex" }));
    await first.close();
    const second = open(first.dir, [petsV2]);
    expect(second.store.get(petsV2, 1)).toEqual({ name: "rex", kind: "dog" });
    await second.store.transact((tx) => tx.put(petsV2, 2, { name: "tom", kind: "cat" }));
    await second.close();
    expect(() => open(first.dir)).toThrow(/A newer pi-controller wrote the pets/);
  });

  test("a later schema migrates an old file, which the old program then refuses untouched", async () => {
    const { store, dir, close } = open();
    await store.transact((tx) => tx.put(pets, 1, { name: "rex" }));
    await close();
    const path = join(dir, "hub.db");
    const newer = openDatabase(path, [...MIGRATIONS, "CREATE TABLE later (id)"]);
    expect(newer.all("SELECT body FROM records")).toEqual([{ body: '{"name":"rex"}' }]);
    expect(newer.all("SELECT * FROM later")).toEqual([]);
    newer.close();
    const before = readFileSync(path);
    expect(() => open(dir)).toThrow(/written by a newer pi-controller/);
    expect(readFileSync(path).equals(before)).toBe(true);
  });

  test("a migration that fails leaves the file at its old version", async () => {
    const { dir, close } = open();
    await close();
    const broken = [...MIGRATIONS, "CREATE TABLE later (id); NOT SQL"];
    expect(() => openDatabase(join(dir, "hub.db"), broken)).toThrow(/syntax error/);
    expect(open(dir).store.all(pets)).toEqual([]);
  });

  test.each([
    ["another kind of file", () => Buffer.from("hello"), /not a pi-controller database.*restore/],
    ["a damaged database", (bytes) => bytes.fill(0xff, 4096, 12_288), /is damaged.*restore/],
  ])("%s is refused untouched", async (_name, spoil, message) => {
    const { dir, close } = open();
    await close();
    const path = join(dir, "hub.db");
    const spoilt = spoil(readFileSync(path));
    const copy = scratchDir();
    writeFileSync(join(copy, "hub.db"), spoilt);
    expect(() => open(copy)).toThrow(message);
    expect(readFileSync(join(copy, "hub.db")).equals(spoilt)).toBe(true);
  });
});
