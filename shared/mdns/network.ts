import { createSocket } from "node:dgram";
import { once } from "node:events";
import { codeOf } from "../errors.ts";
import { type InterfaceAddress, readInterfaceAddresses } from "./links.ts";
import { MDNS_GROUP, MDNS_PORT } from "./message.ts";

export interface Endpoint {
  address: string;
  port: number;
}

/** What the transport needs from the operating system. */
export interface Network {
  addresses(): InterfaceAddress[];
  open(receive: (bytes: Buffer, source: Endpoint) => void): Promise<MdnsSocket>;
}

export interface MdnsSocket {
  /** Joins the mDNS group on the interface that has this address, unless it has joined already. */
  join(address: string): void;
  /** One at a time: the outgoing interface is a setting of the whole socket. */
  send(bytes: Buffer, from: string, to: Endpoint): Promise<void>;
  close(): void;
}

/** RFC 6762 §11. */
const IP_TTL = 255;
/** A whole fleet answers one query within 100 ms. The kernel grants what its own limit allows. */
const RECEIVE_BUFFER_BYTES = 1 << 20;

export const systemNetwork: Network = { addresses: readInterfaceAddresses, open };

async function open(receive: (bytes: Buffer, source: Endpoint) => void): Promise<MdnsSocket> {
  // RFC 6762 §15.1: the port is shared, with Avahi and with our other program.
  const socket = createSocket({ type: "udp4", reuseAddr: true }, receive);
  // A failed send reaches its callback, and a failed receive loses one packet.
  socket.on("error", () => {});
  try {
    const listening = once(socket, "listening");
    socket.bind(MDNS_PORT);
    await listening;
    socket.setTTL(IP_TTL);
    socket.setMulticastTTL(IP_TTL);
    socket.setMulticastLoopback(true);
    socket.setRecvBufferSize(RECEIVE_BUFFER_BYTES);
  } catch (error) {
    socket.close();
    throw error;
  }
  return {
    join(address) {
      try {
        socket.addMembership(MDNS_GROUP, address);
      } catch (error) {
        if (codeOf(error) !== "EADDRINUSE") throw error;
      }
    },
    send: (bytes, from, to) =>
      new Promise((resolve, reject) => {
        // With the interface named, multicast needs no route.
        socket.setMulticastInterface(from);
        socket.send(bytes, to.port, to.address, (error) => (error ? reject(error) : resolve()));
      }),
    close: () => void socket.close(),
  };
}
