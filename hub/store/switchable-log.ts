import type { Change } from "./collection.ts";
import type { CommitLog } from "./store.ts";
import { Turns } from "./turns.ts";

/** Lets a running hub move from its own database to a cluster's log, and back. */
export class SwitchableLog implements CommitLog {
  private readonly turns = new Turns();

  constructor(private current: CommitLog) {}

  commit(transactions: readonly Change[][]): Promise<void> {
    return this.turns.take(() => this.current.commit(transactions));
  }

  async confirm(): Promise<void> {
    await this.current.confirm?.();
  }

  /** Commits wait while `prepare` runs. If it throws, they go on to the old log. */
  switchTo(prepare: () => Promise<CommitLog>): Promise<void> {
    return this.turns.take(async () => {
      this.current = await prepare();
    });
  }
}
