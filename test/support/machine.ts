import { once } from "node:events";
import { connect, type Socket } from "node:net";

/** Somewhere to run a program: this machine's loopback, or a lab host. */
export interface Machine {
  readonly name: string;
  readonly address: string;
  /** True where multicast and fixed ports cannot disturb anything outside the test. */
  readonly isolated: boolean;
  /** The command line that runs `argv` there, as the same process. */
  wrap(argv: string[], cwd: string): string[];
  /** A TCP connection that starts there. */
  connect(address: string, port: number): Promise<Socket>;
}

export const loopback: Machine = {
  name: "loopback",
  address: "127.0.0.1",
  isolated: false,
  wrap: (argv) => argv,
  async connect(address, port) {
    const socket = connect(port, address);
    await once(socket, "connect");
    return socket;
  },
};
