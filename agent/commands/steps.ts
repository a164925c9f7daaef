import { aborted, type Clock } from "../../shared/clock.ts";
import { OutputBuffer } from "../../shared/protocol/output-buffer.ts";
import { createExecHandler } from "./exec.ts";
import { type CommandContext, type Outcome, withoutExitCode } from "./handler.ts";

export interface StepsDeps {
  clock: Clock;
  environment: NodeJS.ProcessEnv;
}

export interface Answer {
  code: number;
  stdout: string;
  stderr: string;
}

/** A program has failed, and its exit code becomes the command's. */
export class StepFailure extends Error {
  constructor(
    message: string,
    readonly code: number,
  ) {
    super(message);
  }
}

/** The programs that one command runs, under its one time limit. Their words are always English. */
export class Steps {
  constructor(
    private readonly deps: StepsDeps,
    readonly context: CommandContext,
    private readonly timeoutS: number,
  ) {}

  say(line: string): void {
    this.context.output.stdout.append(Buffer.from(`${line}\n`));
  }

  /** Shows what the program prints, and throws unless it succeeds. */
  async run(argv: string[]): Promise<void> {
    const { code } = await this.attempt(argv);
    if (code !== 0) throw new StepFailure(`${argv.join(" ")} failed. Its output says why.`, code);
  }

  /** Shows what the program prints, whatever its exit code. */
  attempt(argv: string[], variables: NodeJS.ProcessEnv = {}): Promise<Answer> {
    return this.start(argv, this.context, variables);
  }

  /** Shows nothing. */
  ask(argv: string[]): Promise<Answer> {
    const output = { stdout: new OutputBuffer(), stderr: new OutputBuffer() };
    return this.start(argv, { ...this.context, output }, {});
  }

  async pause(ms: number): Promise<void> {
    await this.deps.clock.sleep(ms, this.context.signal);
    this.context.signal.throwIfAborted();
  }

  private async start(
    argv: string[],
    context: CommandContext,
    variables: NodeJS.ProcessEnv,
  ): Promise<Answer> {
    const { clock, environment } = this.deps;
    const { stdout, stderr } = context.output;
    const [outStart, errStart] = [stdout.bytes.length, stderr.bytes.length];
    context.signal.throwIfAborted();
    const exec = createExecHandler(clock, { ...environment, LC_ALL: "C", ...variables });
    const { exit_code, message } = await exec({ argv, timeout_s: this.timeoutS }, context);
    if (exit_code === null) throw new Error(message ?? `${argv[0]} did not end.`);
    return {
      code: exit_code,
      stdout: stdout.bytes.subarray(outStart).toString(),
      stderr: stderr.bytes.subarray(errStart).toString(),
    };
  }
}

/** Makes a handler of `work`, and keeps it to the command's `timeout_s`. */
export function inSteps<Params extends { timeout_s: number }>(
  deps: StepsDeps,
  work: (params: Params, steps: Steps) => Promise<Outcome>,
): (params: Params, context: CommandContext) => Promise<Outcome> {
  return async (params, context) => {
    const stop = new AbortController();
    const { signal } = stop;
    const tooLate = withoutExitCode("timed_out", `The command was stopped after ${params.timeout_s} s.`);
    signal.addEventListener("abort", () => context.transfer.close());
    void aborted(context.signal).then(() => stop.abort(context.signal.reason));
    void deps.clock.sleep(params.timeout_s * 1000, signal).then(() => stop.abort(tooLate));
    try {
      return await work(params, new Steps(deps, { ...context, signal }, params.timeout_s));
    } catch (error) {
      if (signal.aborted) return signal.reason;
      if (!(error instanceof StepFailure)) throw error;
      return { ...withoutExitCode("failed", error.message), exit_code: error.code };
    } finally {
      stop.abort();
    }
  };
}

export function succeeded(changed: boolean, message: string | null = null): Outcome {
  return { status: "succeeded", exit_code: null, message: message?.slice(0, 1000) ?? null, changed };
}
