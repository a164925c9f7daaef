import type { CommandResult } from "../../shared/protocol/agent-messages.ts";
import type { OutputChannel } from "../../shared/protocol/commands.ts";

export interface FinishedCommand extends Record<OutputChannel, Buffer> {
  result: CommandResult;
}

export interface HandedOver {
  kind: string;
  note: unknown;
}

/** `running` is under another agent that uses this journal; `abandoned` was under one that has died. */
export type JournalEntry = FinishedCommand | HandedOver | "running" | "abandoned";

/** What lets a command run at most once, even if the agent dies. */
export interface Journal {
  /** `journalId` differs from every earlier one if entries may have been lost since. */
  list(): Promise<{ journalId: string; commandIds: string[] }>;
  read(commandId: string): Promise<JournalEntry>;
  /** Once this resolves the command may start. If it throws, the command must not. */
  recordStart(commandId: string, handedOver?: HandedOver): Promise<void>;
  recordFinish(command: FinishedCommand): Promise<void>;
  remove(commandId: string): Promise<void>;
}
