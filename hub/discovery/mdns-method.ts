import { aborted, type Clock, timestamp } from "../../shared/clock.ts";
import { messageOf } from "../../shared/errors.ts";
import type { Logger } from "../../shared/log.ts";
import type { Sighting as Announcement, Mdns } from "../../shared/mdns/index.ts";
import type { MethodHealth } from "../api/contract/discovery.ts";
import { isPiMac } from "../nodes/pi-mac.ts";
import { isProgram, keyOf, sightingOfAnnouncement, WANTED, workstationMac } from "./announcements.ts";
import { DISCARD_PORT } from "./mac-lookup.ts";
import type { Method, SightingSink } from "./method.ts";
import { WorkQueue } from "./work-queue.ts";

interface MdnsMethodDeps {
  mdns: Pick<Mdns, "browse" | "status">;
  /** The MAC of the neighbour that answers on this port now, if one does. */
  macOf(address: string, port: number, signal: AbortSignal): Promise<string | null>;
  isOwnAddress(address: string): boolean;
  /** mDNS no longer hears anything of this node. */
  onLost(nodeId: number): void;
  clock: Clock;
  log: Logger;
}

/** An announcement that has been heard and is not gone. */
interface Entry {
  heard: Announcement;
  address: string;
  /** Whether the address is the one that the announcement came from. */
  isFirstHand: boolean;
  /** The one in a workstation's name. */
  mac: string | null;
  nodeId: number | null;
}

/** Finds controllers, agents and stock Pis by what they announce. */
export class MdnsMethod implements Method {
  private readonly entries = new Map<string, Entry>();
  private lastHeard: string | null = null;
  private skipped = 0;

  constructor(private readonly deps: MdnsMethodDeps) {}

  health(): MethodHealth[] {
    const { interfaces, error, packets } = this.deps.mdns.status();
    const nodeIds = [...this.entries.values()].flatMap(({ nodeId }) => nodeId ?? []);
    return [
      {
        method: "mdns",
        source: interfaces.map(({ name }) => name).join(", ") || null,
        enabled: true,
        last_run: this.lastHeard,
        nodes_found: new Set(nodeIds).size,
        skipped_entries: this.skipped + packets.capped,
        last_error: error,
      },
    ];
  }

  async run(sink: SightingSink, signal: AbortSignal): Promise<void> {
    const { mdns, clock, log } = this.deps;
    const onError = (error: unknown): void =>
      log.warn("An announcement was lost", { error: messageOf(error) });
    // Two queues, so that machines that are slow to answer a knock cannot hold up stock Pis.
    const named = new WorkQueue({ atOnce: 32, mostWaiting: 2000, onError });
    const knocked = new WorkQueue({ atOnce: 32, mostWaiting: 2000, onError });
    this.lastHeard = timestamp(clock);
    const browser = mdns.browse({
      ...WANTED,
      seen: (heard) => {
        this.lastHeard = timestamp(clock);
        const key = keyOf(heard);
        const entry = this.remember(key, heard);
        if (entry.mac && !isPiMac(entry.mac)) return;
        if (entry.mac && !named.add(key, () => this.emit(sink, entry, [entry.mac ?? []].flat())))
          this.skipped++;
        const look = entry.mac ? this.linkInterfaces : this.identify;
        if (!knocked.add(key, () => look.call(this, sink, entry, signal))) this.skipped++;
      },
      gone: (heard) => this.forget(keyOf(heard)),
    });
    await aborted(signal);
    browser.stop();
    await Promise.all([named.stop(), knocked.stop()]);
    this.entries.clear();
  }

  private remember(key: string, heard: Announcement): Entry {
    const earlier = this.entries.get(key);
    // Two Pis that claim one host name displace each other's address, but each still speaks from its own.
    const isFirstHand =
      heard.addresses.includes(heard.source) ||
      (earlier?.isFirstHand === true && earlier.address === heard.source);
    const address = isFirstHand ? heard.source : (heard.addresses[0] ?? heard.source);
    const news = { heard, address, isFirstHand, mac: workstationMac(heard) };
    const entry = Object.assign(earlier ?? { nodeId: null }, news);
    this.entries.set(key, entry);
    return entry;
  }

  private forget(key: string): void {
    const nodeId = this.entries.get(key)?.nodeId ?? null;
    this.entries.delete(key);
    if (nodeId !== null && !this.some((other) => other.nodeId === nodeId)) this.deps.onLost(nodeId);
  }

  /** For an announcement that holds no MAC. */
  private async identify(sink: SightingSink, entry: Entry, signal: AbortSignal): Promise<void> {
    const { heard, address } = entry;
    if (!isProgram(heard)) {
      const isWorkstationToo = this.some(
        (other) => other.mac !== null && isPiMac(other.mac) && other.address === address,
      );
      if (isWorkstationToo || this.deps.isOwnAddress(address)) return;
    }
    // A machine's MAC says nothing of which of its several hubs this is.
    const isOneOfSeveral =
      isProgram(heard) &&
      this.some(
        (other) =>
          other.address === address &&
          isProgram(other.heard) &&
          other.heard.type === heard.type &&
          other.heard.txt.node_id !== heard.txt.node_id,
      );
    const mac = isOneOfSeveral ? null : await this.macOf(entry, signal);
    if (entry.address === address) await this.emit(sink, entry, mac ? [mac] : []);
  }

  /**
   * A Pi on Ethernet and Wi-Fi announces a workstation for each, under one host name. The name proves nothing,
   * but Linux answers for both addresses on either interface: if one's address has the other's MAC, they are one.
   */
  private async linkInterfaces(sink: SightingSink, entry: Entry, signal: AbortSignal): Promise<void> {
    const { heard, address, mac } = entry;
    const isTwin = (other: Entry): boolean =>
      other.mac !== null && other.mac !== mac && other.address !== address && other.heard.host === heard.host;
    const twins = [...this.entries.values()].filter(isTwin);
    // More than a few are cloned cards, not interfaces.
    if (twins.length > 3) return;
    for (const twin of twins) {
      for (const [one, other] of [
        [entry, twin],
        [twin, entry],
      ] as const) {
        const answerer = await this.macOf(one, signal);
        if (one.mac && answerer && answerer === other.mac && isPiMac(answerer) && isTwin(twin)) {
          await this.emit(sink, one, [one.mac, answerer]);
          other.nodeId = one.nodeId;
          break;
        }
      }
    }
  }

  /** Anyone can announce any address, so the hub knocks only where the announcement came from. */
  private async macOf({ heard, address, isFirstHand }: Entry, signal: AbortSignal): Promise<string | null> {
    if (!isFirstHand || this.deps.isOwnAddress(address)) return null;
    return this.deps.macOf(address, isProgram(heard) ? heard.port : DISCARD_PORT, signal);
  }

  private async emit(sink: SightingSink, entry: Entry, macs: string[]): Promise<void> {
    const sighting = sightingOfAnnouncement(entry.heard, entry.address, macs);
    if (sighting && this.entries.get(keyOf(entry.heard)) === entry) entry.nodeId = await sink.emit(sighting);
  }

  private some(test: (entry: Entry) => boolean): boolean {
    for (const entry of this.entries.values()) if (test(entry)) return true;
    return false;
  }
}
