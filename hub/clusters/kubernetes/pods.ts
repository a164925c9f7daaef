import type { NodeWorkload } from "../runtime.ts";
import type { KubeClient } from "./client.ts";
import { Pod, stateOf } from "./objects.ts";

export const podsOn = (client: KubeClient, nodeName: string): Promise<Pod[]> =>
  client.list("/api/v1/pods", Pod, { fieldSelector: `spec.nodeName=${nodeName}` });

export function workloadOf(pod: Pod): NodeWorkload {
  const { uid, name, namespace } = pod.metadata;
  const startedAt = Date.parse(pod.status.startTime ?? "");
  const started_at = Number.isNaN(startedAt) ? null : new Date(startedAt).toISOString();
  return { kind: "pod", id: uid, name, namespace, user: null, status: stateOf(pod), started_at };
}
