import type { Link } from "./links.ts";
import type { Message } from "./message.ts";
import type { Endpoint } from "./network.ts";

/** A responder's or a browser's part on one link. */
export interface LinkHandler {
  receive(message: Message, source: Endpoint): void;
  /** The link's addresses have changed. */
  change(link: Link): void;
  /** The link has gone, so nothing can be sent on it. */
  close(): void;
}

/** Carries mDNS messages on each of a changing set of links. */
export interface Transport {
  /** Calls `open` for every link, present and future, until the returned function is called. */
  attach(open: (link: Link) => LinkHandler): () => void;
  /** To the link's multicast group, unless `to` is given. Never rejects: any packet may be lost. */
  send(link: Link, message: Message, to?: Endpoint): Promise<void>;
}
