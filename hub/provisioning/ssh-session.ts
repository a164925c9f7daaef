import { createReadStream } from "node:fs";
import type { Socket } from "node:net";
import type { Client, ClientChannel } from "ssh2";

const KEPT_CHARACTERS = 16_384;
const LOST = "The SSH connection was lost. Check the Pi's power and network, and provision it again.";

export interface Outcome {
  /** Null if a signal ended it. */
  code: number | null;
  stdout: string;
  stderr: string;
}

export const quoted = (word: string): string => `'${word.replaceAll("'", `'\\''`)}'`;

/** Anyone on the Pi can read a command line, so a secret goes through stdin and never in here. */
export const shellCommand = (script: string, ...args: string[]): string =>
  ["sh", "-c", script, "sh", ...args].map(quoted).join(" ");

/** Runs commands on one SSH connection. */
export class SshSession {
  private readonly lost: Promise<never>;

  constructor(
    private readonly client: Client,
    private readonly socket: Socket,
    private readonly signal: AbortSignal,
  ) {
    this.lost = new Promise((_resolve, reject) => socket.once("close", () => reject(new Error(LOST))));
    this.lost.catch(() => {});
    client.on("error", this.close);
    signal.addEventListener("abort", this.close);
    if (signal.aborted) this.close();
  }

  /** The hub's address as the Pi's network sees it. */
  get localAddress(): string {
    return this.socket.localAddress ?? "";
  }

  get remoteAddress(): string {
    return this.socket.remoteAddress ?? "";
  }

  readonly close = (): void => {
    this.signal.removeEventListener("abort", this.close);
    this.socket.destroy();
  };

  async run(command: string, input = ""): Promise<Outcome> {
    const channel = await this.open(command);
    channel.end(input);
    return this.outcomeOf(channel);
  }

  /** Feeds a file of the hub's to the command. */
  async send(path: string, command: string): Promise<Outcome> {
    const channel = await this.open(command);
    const file = createReadStream(path);
    const unreadable = new Promise<never>((_resolve, reject) => file.once("error", reject));
    file.pipe(channel);
    return Promise.race([this.outcomeOf(channel), unreadable]).finally(() => file.destroy());
  }

  /** Leaves the command's stdin open until `release`, or until the connection ends. */
  async hold(command: string, ready: RegExp): Promise<{ stdout: string; release(): Promise<unknown> }> {
    const channel = await this.open(command);
    const outcome = this.outcomeOf(channel);
    let stdout = "";
    const isReady = new Promise<void>((resolve) =>
      channel.on("data", (text: string) => {
        stdout = (stdout + text).slice(-KEPT_CHARACTERS);
        if (ready.test(stdout)) resolve();
      }),
    );
    await Promise.race([isReady, outcome]);
    return {
      stdout,
      release: () => {
        channel.end();
        return outcome.catch(() => {});
      },
    };
  }

  private open(command: string): Promise<ClientChannel> {
    const opening = new Promise<ClientChannel>((resolve, reject) => {
      if (this.socket.destroyed) return reject(new Error(LOST));
      this.client.exec(command, (error, channel) => {
        if (!error) return resolve(channel.on("error", () => {}));
        const refusal = "sshd does not let this user run commands. Use an account with a shell.";
        reject(new Error(this.socket.destroyed ? LOST : refusal));
      });
    });
    return Promise.race([opening, this.lost]);
  }

  private outcomeOf(channel: ClientChannel): Promise<Outcome> {
    const outcome: Outcome = { code: null, stdout: "", stderr: "" };
    for (const [name, stream] of [
      ["stdout", channel],
      ["stderr", channel.stderr],
    ] as const) {
      stream.setEncoding("utf8").on("data", (text: string) => {
        outcome[name] = (outcome[name] + text).slice(-KEPT_CHARACTERS);
      });
    }
    const closed = new Promise<Outcome>((resolve, reject) =>
      // By then a quick command's exit event has passed, but this one repeats the code.
      channel.once("close", (code: number | null | undefined) =>
        code === undefined
          ? reject(new Error(LOST))
          : setImmediate(resolve, Object.assign(outcome, { code })),
      ),
    );
    return Promise.race([closed, this.lost]);
  }
}
