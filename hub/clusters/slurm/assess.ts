import { messageOf } from "../../../shared/errors.ts";
import { counted, printable } from "../../../shared/text.ts";
import { type Finding, met, someOf, unmet } from "../conditions.ts";
import type { Assessment, ManagedContext, Member } from "../runtime.ts";
import { parseNodes, type SlurmNode } from "./answers.ts";
import { type Admitted, computeNodesOf, controllerOf, slurmNameOf } from "./config.ts";
import {
  holdsNoWork,
  isDrainedByOthers,
  isRegistered,
  isUsable,
  reasonToDrain,
  stateChanges,
} from "./syncer.ts";

const SLURMCTLD = "SlurmctldAvailable";
const SCHEDULER = "SchedulerAvailable";
const ACCOUNTING = "AccountingAvailable";
const LOGIN = "LoginAvailable";
const SYNCER = "SyncerAvailable";

type Nodes = ReadonlyMap<string, SlurmNode>;

const idsOf = (members: readonly Member[]): number[] => members.map(({ node }) => node.id);

export async function assess(context: ManagedContext): Promise<Assessment> {
  const controller = controllerOf(context);
  if (!controller) return withoutController(context, unmet(SLURMCTLD, "Waiting for a control-plane node"));
  const { name } = controller.node;
  if (!context.isConfigured(controller))
    return withoutController(
      context,
      unmet(SLURMCTLD, `Waiting for ${name} to be ${controller.report ? "configured" : "online"}`),
    );
  let nodes: Nodes;
  try {
    nodes = parseNodes(await context.ask(controller, "slurm_nodes"));
  } catch (error) {
    return withoutController(
      context,
      unmet(SLURMCTLD, `slurmctld on ${name} does not answer: ${printable(messageOf(error))}`, true),
    );
  }

  const compute = computeNodesOf(context);
  const changes = stateChanges(compute, nodes);
  const holds = (test: (node: SlurmNode) => boolean, { claim }: Member): boolean => {
    const node = nodes.get(claim.hostname ?? "");
    return node !== undefined && test(node);
  };
  return {
    components: [
      met(SLURMCTLD, `slurmctld answers on ${name}`),
      scheduler(compute, nodes),
      await accounting(context, controller),
      login(context),
      changes.length === 0
        ? met(SYNCER, "Slurm's node states agree with the fleet's")
        : unmet(
            SYNCER,
            someOf(
              changes.map(({ description }) => description),
              "; ",
            ),
          ),
    ],
    serving: idsOf([controller, ...compute.filter((member) => holds(isRegistered, member))]),
    drained: idsOf(context.members.filter((member) => member.controlPlane || holds(holdsNoWork, member))),
    steps: changes.map(({ settings, description }) => ({
      action: "run",
      nodeId: controller.node.id,
      argv: ["scontrol", "update", ...settings],
      description,
    })),
  };
}

function withoutController(context: ManagedContext, slurmctld: Finding): Assessment {
  const waiting = (type: string): Finding => unmet(type, "Waiting for slurmctld");
  const accounts = context.cluster.spec.accounting ? waiting(ACCOUNTING) : NO_ACCOUNTING;
  return {
    components: [slurmctld, waiting(SCHEDULER), accounts, login(context), waiting(SYNCER)],
    serving: [],
    drained: idsOf(context.members.filter(({ controlPlane }) => controlPlane)),
    steps: [],
  };
}

/** A node that someone has drained on purpose is named, and is no fault. */
function scheduler(compute: readonly Admitted[], nodes: Nodes): Finding {
  if ([...nodes.values()].some(({ isPartitionUp }) => !isPartitionUp))
    return unmet(SCHEDULER, "The partition is not up. Run scontrol update PartitionName=main State=UP", true);
  const expected = compute.filter((member) => !member.node.maintenance && member.claim.state === "active");
  const missing: string[] = [];
  const drained: string[] = [];
  for (const member of expected) {
    const { hostname } = member.claim;
    const node = nodes.get(hostname);
    if (node && isDrainedByOthers(node) && !reasonToDrain(member))
      drained.push(`${hostname} (${printable(node.reason)})`);
    else if (!node || !isUsable(node)) missing.push(hostname);
  }
  if (missing.length > 0) return unmet(SCHEDULER, `Nodes that take no jobs yet: ${someOf(missing)}`);
  const note = drained.length > 0 ? `. Drained in Slurm: ${someOf(drained)}` : "";
  return met(SCHEDULER, `Jobs can run on ${counted(expected.length - drained.length, "node")}${note}`);
}

const NO_ACCOUNTING = met(ACCOUNTING, "Accounting is turned off");

async function accounting(context: ManagedContext, controller: Admitted): Promise<Finding> {
  if (!context.cluster.spec.accounting) return NO_ACCOUNTING;
  try {
    const clusters = await context.ask(controller, "slurm_accounting");
    return new RegExp(`^${slurmNameOf(context.cluster)}\\|[1-9]`, "m").test(clusters)
      ? met(ACCOUNTING, `slurmdbd records jobs on ${controller.node.name}`)
      : unmet(ACCOUNTING, "Waiting for slurmctld to register with slurmdbd");
  } catch (error) {
    return unmet(ACCOUNTING, `slurmdbd does not answer: ${printable(messageOf(error))}`, true);
  }
}

/** Slurm runs a job under its user's number, so that must mean the same user everywhere. */
function login({ cluster, members, isConfigured }: ManagedContext): Finding {
  const users = cluster.spec.login?.users ?? [];
  if (users.length === 0) return met(LOGIN, "No login users are declared");
  const present = members.filter(({ node, claim }) => !node.maintenance && claim.state === "active");
  const pending = present.filter((member) => !isConfigured(member)).map(({ node }) => node.name);
  if (pending.length > 0 || present.length === 0)
    return unmet(LOGIN, `Waiting for ${someOf(pending) || "the members"}`);
  for (const { name } of users) {
    const uidOn = ({ report }: Member): number | undefined => report?.uids[name];
    const [first] = present;
    const odd = first && present.find((member) => uidOn(member) !== uidOn(first));
    if (!odd) continue;
    const uids = [first, odd].map((member) => `${uidOn(member)} on ${member.node.name}`).join(" and ");
    return unmet(
      LOGIN,
      `The user ${name} has the uid ${uids}. Make them the same with usermod, or use another name`,
      true,
    );
  }
  return met(LOGIN, `${counted(users.length, "user")} can sign in over SSH`);
}
