import type { Duplex } from "node:stream";
import type { Logger } from "../../shared/log.ts";
import { OutputStreamParams } from "../../shared/protocol/commands.ts";
import type { HubMessage } from "../../shared/protocol/hub-messages.ts";
import { StreamMux, type StreamWire } from "../../shared/protocol/streams.ts";
import { TransferStreamParams } from "../../shared/protocol/transfer.ts";
import type { CommandRunner } from "../commands/runner.ts";

/** What a hub may ask only of a node that it has approved. */
export type Order = Exclude<
  HubMessage,
  { type: "greeting" | "welcome" | "refused" | "redirect" | "members" | "trust_update" }
>;

export interface DispatcherDeps {
  /** Whether the hub is verified and has approved this node. */
  authorised(): boolean;
  wire: StreamWire;
  commands: CommandRunner;
  log: Logger;
}

/** The one door from a link to the machine, so that each new command or stream is guarded by default. */
export class Dispatcher {
  private readonly streams: StreamMux;

  constructor(private readonly deps: DispatcherDeps) {
    this.streams = new StreamMux("agent", deps.wire, (stream, kind, params) =>
      this.serveStream(stream, kind, params),
    );
  }

  dispatch(order: Order | Buffer): void {
    const { authorised, commands } = this.deps;
    if (!authorised()) this.decline(order);
    else if (Buffer.isBuffer(order)) this.streams.receiveBinary(order);
    else if (order.type === "command") commands.start(order);
    else if (order.type === "cancel") commands.cancel(order.command_id);
    else if (order.type === "result_ack") commands.forget(order.command_id);
    else this.streams.receiveMessage(order);
  }

  closeStreams(): void {
    this.streams.close();
  }

  private decline(order: Order | Buffer): void {
    if (Buffer.isBuffer(order)) return;
    this.deps.log.warn("Ignored an order, since this node is not approved", { type: order.type });
    if (order.type !== "stream_open") return;
    const reason = "this node is not approved";
    this.deps.wire.sendMessage({ type: "stream_reset", stream: order.stream, reason });
  }

  private serveStream(stream: Duplex, kind: string, params: unknown): void {
    if (kind === "output") this.serveOutput(stream, params);
    else if (kind === "transfer") this.serveTransfer(stream, params);
    else throw new Error(`this agent has no stream of the kind "${kind}"`);
  }

  private serveTransfer(stream: Duplex, params: unknown): void {
    const parsed = TransferStreamParams.safeParse(params);
    const transfer = parsed.success && this.deps.commands.transferOf(parsed.data.command_id);
    if (!transfer) throw new Error("this agent does not hold that command");
    transfer.attach(stream);
  }

  private serveOutput(stream: Duplex, params: unknown): void {
    const parsed = OutputStreamParams.safeParse(params);
    if (!parsed.success) throw new Error("an output stream needs a command_id and a channel");
    const output = this.deps.commands.outputOf(parsed.data.command_id);
    if (!output) throw new Error("this agent does not hold that command");
    // The hub writes nothing, but the stream closes only once its end has been read.
    output[parsed.data.channel].copyTo(stream.resume());
  }
}
