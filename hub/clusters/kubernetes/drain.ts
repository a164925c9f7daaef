import type { Clock } from "../../../shared/clock.ts";
import { counted } from "../../../shared/text.ts";
import { someOf } from "../conditions.ts";
import { hasStatus, type KubeClient } from "./client.ts";
import { isOwnedBy, type KubeNode, type Pod } from "./objects.ts";
import { podsOn } from "./pods.ts";

/** Marks a cordon as ours, so that an operator's own is never lifted. */
const DRAINING = "pi-fleet/draining";
const RETRY_MS = 2000;
export const DRAIN_PATIENCE_MS = 300_000;

const pathOf = (name: string): string => `/api/v1/nodes/${encodeURIComponent(name)}`;

export const isCordonedByUs = ({ metadata }: KubeNode): boolean => DRAINING in metadata.annotations;

export function setCordon(client: KubeClient, name: string, isOn: boolean): Promise<void> {
  const metadata = { annotations: { [DRAINING]: isOn ? "true" : null } };
  return client.send("PATCH", pathOf(name), { metadata, spec: { unschedulable: isOn } });
}

export async function deleteNode(client: KubeClient, name: string): Promise<void> {
  await client.send("DELETE", pathOf(name)).catch((error: unknown) => {
    if (!hasStatus(error, 404)) throw error;
  });
}

/** Evicts a cordoned node's pods, as their disruption budgets allow, and waits until they have gone. */
export async function evictPods(
  client: KubeClient,
  name: string,
  clock: Clock,
  signal: AbortSignal,
): Promise<void> {
  const deadline = clock.monotonic() + DRAIN_PATIENCE_MS;
  for (;;) {
    const pods = (await podsOn(client, name)).filter(mustMove);
    if (pods.length === 0) return;
    if (clock.monotonic() >= deadline) {
      const names = pods.map(({ metadata }) => `${metadata.namespace}/${metadata.name}`);
      throw new Error(
        `${name} still has ${counted(pods.length, "pod")}: ${someOf(names)}. Loosen their disruption budgets, or delete them.`,
      );
    }
    for (const pod of pods) if (!pod.metadata.deletionTimestamp) await evict(client, pod);
    await clock.sleep(RETRY_MS, signal);
  }
}

/** A DaemonSet would put its pod straight back, and a static pod is the node's own. */
const mustMove = (pod: Pod): boolean =>
  !isOwnedBy(pod, "DaemonSet") &&
  !isOwnedBy(pod, "Node") &&
  !["Succeeded", "Failed"].includes(pod.status.phase);

async function evict(client: KubeClient, { metadata: { name, namespace } }: Pod): Promise<void> {
  const path = `/api/v1/namespaces/${encodeURIComponent(namespace)}/pods/${encodeURIComponent(name)}/eviction`;
  const eviction = { apiVersion: "policy/v1", kind: "Eviction", metadata: { name, namespace } };
  await client.send("POST", path, eviction).catch((error: unknown) => {
    // It has gone already, or its budget says "not yet".
    if (!hasStatus(error, 404) && !hasStatus(error, 429)) throw error;
  });
}
