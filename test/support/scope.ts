import { mkdtempSync } from "node:fs";
import { rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, afterEach, onTestFailed, onTestFinished } from "vitest";

/** How long the things that a test starts may live. */
export interface Scope {
  /** Cleanups run last in, first out. */
  defer(cleanup: () => unknown): void;
  showOnFailure(report: () => string): void;
}

/** The default everywhere: things end with the running test. Not for `test.concurrent`. */
export const thisTest: Scope = {
  defer: (cleanup) => onTestFinished(async () => void (await cleanup())),
  showOnFailure: (report) => onTestFailed(() => console.error(report())),
};

/** For things started in `beforeAll`. Call it at the top of the file or of a `describe`. */
export function suiteScope(): Scope {
  const cleanups: (() => unknown)[] = [];
  const reports: (() => string)[] = [];
  afterEach(({ task }) => {
    if (task.result?.state === "fail") for (const report of reports) console.error(report());
  });
  afterAll(async () => {
    const errors: unknown[] = [];
    for (const cleanup of cleanups.reverse()) {
      await Promise.resolve()
        .then(cleanup)
        .catch((error) => errors.push(error));
    }
    if (errors.length > 0) throw new AggregateError(errors, "Cleaning up failed.");
  });
  return {
    defer: (cleanup) => void cleanups.push(cleanup),
    showOnFailure: (report) => void reports.push(report),
  };
}

export function scratchDir(scope: Scope = thisTest): string {
  const path = mkdtempSync(join(tmpdir(), "pi-fleet-test-"));
  scope.defer(() => rm(path, { recursive: true, force: true, maxRetries: 3 }));
  return path;
}
