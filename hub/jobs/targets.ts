import { whyTurnedOff } from "../../shared/switches.ts";
import type { Targets } from "../api/contract/jobs.ts";
import { Refusal } from "../errors.ts";
import { leadsToController } from "../nodes/controller-reach.ts";
import {
  awaitsApproval,
  clusterIdOf,
  isManaged,
  type NodeRecord,
  nodeNamed,
  nodeRecords,
} from "../nodes/node-record.ts";
import type { Reader } from "../store/collection.ts";
import type { Ending, JobRecord } from "./job-record.ts";

const ADMINS_ONLY = "hosts a controller, or shares a cluster with one, so only an admin may run jobs there";

/** Node ids in the order of the rollout: those given by id, by name, and then the rest, oldest first. */
export function resolveTargets(reader: Reader, targets: Targets, mayRunOnControllers: boolean): number[] {
  const explicit = [
    ...(targets.ids ?? []).map((id) => managed(reader.get(nodeRecords, id), `with the id ${id}`)),
    ...(targets.names ?? []).map((name) => managed(nodeNamed(reader, name), `named "${name}"`)),
  ];
  const forbidden = !mayRunOnControllers && explicit.find((node) => leadsToController(reader, node));
  if (forbidden)
    throw new Refusal("forbidden", `"${forbidden.name}" ${ADMINS_ONLY}. Leave it out, or ask an admin.`);
  const ids = new Set([...explicit, ...groupMembers(reader, targets)].map(({ id }) => id));
  if (ids.size > 0) return [...ids];
  throw new Refusal(
    "unprocessable",
    "The targets match no node. Only approved nodes that run an agent count, and one in maintenance only by its name or id.",
  );
}

/** It refuses nothing, since a form asks while names are still being typed. */
export function countTargets(reader: Reader, targets: Targets): number {
  const nodes = [
    ...(targets.ids ?? []).map((id) => reader.get(nodeRecords, id)),
    ...(targets.names ?? []).map((name) => nodeNamed(reader, name)),
    ...groupMembers(reader, targets),
  ];
  return new Set(nodes.flatMap((node) => (node && isManaged(node) ? [node.id] : []))).size;
}

function managed(node: NodeRecord | undefined, description: string): NodeRecord {
  if (!node)
    throw new Refusal("unprocessable", `There is no node ${description}. See \`pi-controller nodes\`.`);
  if (isManaged(node)) return node;
  const problem = awaitsApproval(node)
    ? "waits for approval. Approve it first"
    : "runs no agent. Start pi-agent on it first";
  throw new Refusal("unprocessable", `The node ${description} ${problem}.`);
}

export function groupMembers(reader: Reader, targets: Targets): NodeRecord[] {
  if (!targets.all && !targets.tags?.length && targets.cluster_id === undefined) return [];
  return reader.all(nodeRecords).filter((node) => !node.maintenance && isInGroup(node, targets));
}

export function isInGroup(node: NodeRecord, { all, tags = [], cluster_id }: Targets): boolean {
  return (
    isManaged(node) &&
    (all || clusterIdOf(node) === cluster_id || tags.some((tag) => node.tags.includes(tag)))
  );
}

export const SKIPPED_OFFLINE: Ending = {
  status: "skipped",
  message: "The node was offline, and a power job never waits for one.",
};

/** Null unless the node's owner has turned commands off. */
export function refusedByOwner(node: NodeRecord | undefined): Ending | null {
  const message = whyTurnedOff(node?.turned_off, "commands");
  return message ? { status: "failed", message } : null;
}

/** Null if the node's agent knows the kind, and may run it. */
export function unsupported(node: NodeRecord, kind: string): Ending | null {
  if (node.command_kinds.includes(kind)) return refusedByOwner(node);
  return { status: "failed", message: `The agent on this node cannot run "${kind}" jobs. Update the agent.` };
}

/** Why the job must not start on this node as it is now, or null. */
export function exclusionOf(
  reader: Reader,
  job: Pick<JobRecord, "on_hub" | "origin" | "may_run_on_controllers">,
  nodeId: number,
): Ending | null {
  const node = reader.get(nodeRecords, nodeId);
  if (!node || !(isManaged(node) || job.on_hub))
    return { status: "skipped", message: "The node was removed before the job started there." };
  if (!job.may_run_on_controllers && leadsToController(reader, node))
    return { status: "skipped", message: `This node ${ADMINS_ONLY}.` };
  if (node.maintenance && job.origin?.startsWith("schedule:"))
    return { status: "skipped", message: "The node is in maintenance." };
  return null;
}
