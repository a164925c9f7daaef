import type { CommandResult } from "../../shared/protocol/agent-messages.ts";
import type { CommandKind, CommandParams } from "../../shared/protocol/commands.ts";
import type { CommandOutput } from "./output.ts";

export type Outcome = Pick<CommandResult, "status" | "exit_code" | "message">;

export interface CommandContext {
  output: CommandOutput;
  /** Aborts when the command must end early. Its `reason` is the `Outcome` to report. */
  signal: AbortSignal;
}

/** Throwing fails the command with that message. */
export type CommandHandler<Kind extends CommandKind> = (
  params: CommandParams<Kind>,
  context: CommandContext,
) => Promise<Outcome>;

export type CommandHandlers = { [Kind in CommandKind]: CommandHandler<Kind> };

export function withoutExitCode(status: Outcome["status"], message: string): Outcome {
  return { status, exit_code: null, message: message.slice(0, 1000) };
}
