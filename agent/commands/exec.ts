import { type ChildProcess, type ChildProcessByStdio, spawn } from "node:child_process";
import { once } from "node:events";
import type { Readable } from "node:stream";
import { setImmediate as nextTurn } from "node:timers/promises";
import { aborted, type Clock } from "../../shared/clock.ts";
import { codeOf, messageOf } from "../../shared/errors.ts";
import { type ExecParams, OUTPUT_CHANNELS } from "../../shared/protocol/commands.ts";
import type { OutputBuffer } from "../../shared/protocol/output-buffer.ts";
import { finishesWithin } from "../deadline.ts";
import { type CommandHandler, type Outcome, withoutExitCode } from "./handler.ts";

type PipedChild = ChildProcessByStdio<null, Readable, Readable>;

const KILL_GRACE_MS = 3000;
/** How long the pipes may stay open after the command itself has exited. */
const DRAIN_MS = 250;

export function createExecHandler(clock: Clock, environment: NodeJS.ProcessEnv): CommandHandler<"exec"> {
  const { PI_AGENT_TOKEN: _secret, ...env } = environment;

  return async (params, { output, signal }) => {
    const child = await start(params, env);
    const exited = new Promise((resolve) => child.once("exit", resolve));
    const closed = new Promise((resolve) => child.once("close", resolve));
    const captures = OUTPUT_CHANNELS.map((channel) => capture(child[channel], output[channel], env));

    await finishesWithin(clock, params.timeout_s * 1000, Promise.race([exited, aborted(signal)]));
    let outcome = outcomeOf(child);
    if (!outcome) {
      outcome = signal.aborted
        ? (signal.reason as Outcome)
        : withoutExitCode("timed_out", `The command was stopped after ${params.timeout_s} s.`);
      signalGroup(child, "SIGTERM");
      await finishesWithin(clock, KILL_GRACE_MS, closed);
      signalGroup(child, "SIGKILL");
    }
    await finishesWithin(clock, DRAIN_MS, closed);
    // On a busy machine that timer can fire with output still unread, so let the pipes be polled once more.
    await nextTurn();
    for (const endCapture of captures) endCapture();
    return outcome;
  };
}

async function start({ shell, argv }: ExecParams, env: NodeJS.ProcessEnv): Promise<PipedChild> {
  const [program = "", ...args] = argv ?? ["/bin/sh", "-c", shell ?? ""];
  try {
    // Detached, it leads a process group of its own, which a timeout can end whole.
    const child = spawn(program, args, { cwd: "/", env, detached: true, stdio: ["ignore", "pipe", "pipe"] });
    await once(child, "spawn");
    return child;
  } catch (error) {
    const cause = codeOf(error) === "ENOENT" ? "no such program on this node" : messageOf(error);
    throw new Error(`Cannot start ${program}: ${cause}.`);
  }
}

/**
 * Reads a pipe until the cap, or until the returned function is called. The rest goes to `cat`: closing
 * the pipe would kill its writer, and draining a flood here would double the agent's memory for good.
 */
function capture(pipe: Readable, buffer: OutputBuffer, env: NodeJS.ProcessEnv): () => void {
  const keep = (data: Buffer): void => {
    buffer.append(data);
    if (buffer.truncated) end();
  };
  const end = (): void => {
    pipe.off("data", keep);
    if (pipe.destroyed || pipe.readableEnded) return;
    try {
      const sink = spawn("cat", { cwd: "/", env, detached: true, stdio: [pipe, "ignore", "ignore"] });
      sink.on("error", () => pipe.resume());
      if (sink.pid) pipe.destroy();
    } catch {
      pipe.resume();
    }
  };
  pipe.on("data", keep);
  return end;
}

/** Null while the child runs. */
function outcomeOf({ exitCode, signalCode }: ChildProcess): Outcome | null {
  if (signalCode !== null) return withoutExitCode("failed", `The command was killed by ${signalCode}.`);
  if (exitCode === null) return null;
  return { status: exitCode === 0 ? "succeeded" : "failed", exit_code: exitCode, message: null };
}

function signalGroup({ pid }: ChildProcess, signal: NodeJS.Signals): void {
  try {
    if (pid) process.kill(-pid, signal);
  } catch {
    // The group is empty already.
  }
}
