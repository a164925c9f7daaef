import { isIP } from "node:net";
import { connect, type TLSSocket } from "node:tls";
import { codeOf, messageOf } from "../../../shared/errors.ts";
import { endpointOf } from "../../../shared/hub-url.ts";

const CONNECT_TIMEOUT_MS = 15_000;

const CAUSES: Record<string, string> = {
  ECONNREFUSED: "nothing listens there. Start the hub, or check the address and port.",
  ENOTFOUND: "the name is not known. Check its spelling, or use the hub's IP address.",
  EAI_AGAIN: "the name cannot be looked up. Check the network, or use the hub's IP address.",
  EHOSTUNREACH: "there is no route to it. Check that the hub is switched on and connected.",
  ENETUNREACH: "there is no route to it. Check this machine's network.",
  ETIMEDOUT: "it does not answer. Check the address, and any firewall on the way.",
  ECONNRESET: "it closed the connection. Check that the hub is running, and read its log.",
  ERR_SSL_WRONG_VERSION_NUMBER: "what listens there does not speak TLS. Check the port.",
};

/** The hub gave no answer, or a broken one. Trying again may help. */
export class Unreachable extends Error {}

export function unreachable(url: string, error: unknown): Unreachable {
  const cause = CAUSES[codeOf(error) ?? ""] ?? `${messageOf(error).trim()}. Check that the hub is running.`;
  return new Unreachable(`Cannot reach the hub at ${url}: ${cause}`, { cause: error });
}

export function timedOut(): Error {
  return Object.assign(new Error("timed out"), { code: "ETIMEDOUT" });
}

/**
 * Completes a handshake with whoever answers: the caller must verify the peer before it sends a secret.
 * `socket.authorized` tells whether the certificate passed the ordinary checks against `ca`.
 */
export function openUnverified(url: string, ca: string[]): Promise<TLSSocket> {
  const { host, port } = endpointOf(url);
  return new Promise((resolve, reject) => {
    const servername = isIP(host) ? undefined : host;
    const socket = connect({ host, port, servername, ca, rejectUnauthorized: false });
    const timer = setTimeout(() => socket.destroy(timedOut()), CONNECT_TIMEOUT_MS);
    socket.on("error", (error) => {
      clearTimeout(timer);
      reject(unreachable(url, error));
    });
    socket.once("secureConnect", () => {
      clearTimeout(timer);
      resolve(socket.setNoDelay(true));
    });
  });
}
