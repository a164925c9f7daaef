import { existsSync } from "node:fs";
import { basename, join } from "node:path";
import { MAX_MACS } from "../hardware.ts";
import { MAC_PATTERN } from "../vocabulary.ts";
import { classDevices, readInteger, readText } from "./system-files.ts";

const ETHERNET_TYPE = 1;
const UP_FLAG = 0x1;

/** The addresses of the machine's own adapters, plugged in or not: wired first, then wireless. */
export function readMacAddresses(root: string): string[] {
  // After `unshare --net`, sysfs still lists the outer namespace's links. This file lists our own.
  const ownLinks = readText(join(root, "proc/net/dev"));
  const ownNames = ownLinks.split("\n").map((line) => line.split(":")[0]?.trim());
  const links = classDevices(root, "net").filter(
    (link) =>
      (!ownLinks || ownNames.includes(basename(link))) && readInteger(join(link, "type")) === ETHERNET_TYPE,
  );
  const adapters = links.filter((link) => has(link, "device"));
  // Inside a container there is no adapter, and its end of a virtual link stands for one.
  const chosen = adapters.length > 0 ? adapters : links.filter(isVirtualUplink);
  const addresses = chosen
    .sort((a, b) => Number(isWireless(a)) - Number(isWireless(b)))
    .map((link) => readText(join(link, "bonding_slave/perm_hwaddr")) || readText(join(link, "address")))
    .filter((address) => MAC_PATTERN.test(address) && address !== "00:00:00:00:00:00");
  return [...new Set(addresses)].slice(0, MAX_MACS);
}

function has(link: string, entry: string): boolean {
  return existsSync(join(link, entry));
}

function isWireless(link: string): boolean {
  return has(link, "wireless") || has(link, "phy80211");
}

function isVirtualUplink(link: string): boolean {
  const isUp = (Number(readText(join(link, "flags"))) & UP_FLAG) !== 0;
  return isUp && !has(link, "bridge") && !has(link, "master");
}
