import * as z from "zod/mini";

/** Random, and safe as a file name. */
export const CommandId = z.string().check(z.regex(/^[0-9a-f]{32}$/));

export const DEFAULT_TIMEOUT_S = 600;
export const MAX_TIMEOUT_S = 7 * 24 * 3600;
const MAX_COMMAND_LENGTH = 32 * 1024;

const argument = z.string().check(
  z.maxLength(MAX_COMMAND_LENGTH),
  z.refine((text) => !text.includes("\0"), "must not contain a NUL character"),
);

export const ExecParams = z
  .object({
    /** Run by `/bin/sh -c`. */
    shell: z.optional(argument.check(z.regex(/\S/, "must not be blank"))),
    argv: z.optional(z.array(argument).check(z.minLength(1), z.maxLength(1000))),
    timeout_s: z._default(z.number().check(z.positive(), z.maximum(MAX_TIMEOUT_S)), DEFAULT_TIMEOUT_S),
  })
  .check(
    z.refine(
      ({ shell, argv }) => (shell === undefined) !== (argv === undefined),
      "give either shell or argv",
    ),
    z.refine(({ argv }) => argv?.[0] !== "", "argv must start with a program"),
  );
export type ExecParams = z.infer<typeof ExecParams>;

/** Every kind of command, with its parameters. A kind without a handler in the agent fails to compile. */
export const COMMAND_PARAMS = { exec: ExecParams };
export type CommandKind = keyof typeof COMMAND_PARAMS;
export type CommandParams<Kind extends CommandKind> = z.infer<(typeof COMMAND_PARAMS)[Kind]>;

/** `interrupted` means unknown: the command started, and its end was not seen. */
export const COMMAND_OUTCOMES = ["succeeded", "failed", "timed_out", "cancelled", "interrupted"] as const;
export type CommandOutcome = (typeof COMMAND_OUTCOMES)[number];

export const OUTPUT_CHANNELS = ["stdout", "stderr"] as const;
export type OutputChannel = (typeof OUTPUT_CHANNELS)[number];

/**
 * The `output` stream: the hub opens it to read one channel of a command that the agent holds, from
 * its first byte. It follows a running command, and ends when the command has ended.
 */
export const OutputStreamParams = z.object({ command_id: CommandId, channel: z.enum(OUTPUT_CHANNELS) });
export type OutputStreamParams = z.infer<typeof OutputStreamParams>;
