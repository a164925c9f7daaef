import { ROLES } from "../../api/contract/route.ts";
import type { Caller } from "../access.ts";
import type { VersionRecord } from "./records.ts";

/** Only what is worth storing of a caller. */
export const authorOf = ({ kind, name, role }: Caller): Caller => ({ kind, name, role });

export const outranks = (one: Caller, other: Caller): boolean =>
  ROLES.indexOf(one.role) > ROLES.indexOf(other.role);

/** `caller`, with no more rights than `limit` has. */
export const limitedTo = (caller: Caller, limit: Caller): Caller =>
  outranks(caller, limit) ? { ...caller, role: limit.role } : caller;

/**
 * Whoever follows the newest version has not seen it. It gets no more rights than its author, or an
 * operator could reach a controller through an admin's binding or schedule.
 */
export const rightsFor = (follower: Caller, version: VersionRecord, isPinned: boolean): Caller =>
  isPinned ? follower : limitedTo(follower, version.by);
