import type { Logger } from "../../shared/log.ts";
import { SimulatedPi, type SimulatedPiOptions } from "../simulator/simulated-pi.ts";
import { thisTest } from "./scope.ts";

const QUIET: Logger = { debug() {}, info() {}, warn() {}, error() {} };

/** A simulated Pi that dials `hub` until the test ends. */
export function plugIn(hub: { url: string }, options: Partial<SimulatedPiOptions>): SimulatedPi {
  const pi = new SimulatedPi({ url: hub.url, log: QUIET, ...options }).start();
  thisTest.defer(() => pi.stop());
  return pi;
}

/** A log for a Pi, and the codes with which a hub has refused it. */
export function watchRefusals(): { log: Logger; refusals: unknown[] } {
  const refusals: unknown[] = [];
  return { log: { ...QUIET, warn: (_message, fields) => refusals.push(fields?.code) }, refusals };
}
