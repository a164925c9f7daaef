import type { Addon } from "../../api/contract/clusters.ts";
import { isOwnedBy, type Pod, stateOf } from "./objects.ts";

interface Known {
  name: string;
  type: string;
  namespace: string;
  /** What its pods' names contain. */
  pod: string;
  /** The last part of its own image's name, which tells it from the exporters and sidecars around it. */
  image: RegExp;
}

export const ADDONS: readonly Known[] = [
  { name: "ArgoCD", type: "gitops", namespace: "argocd", pod: "argocd", image: /^(argocd|argo-cd)$/ },
  {
    name: "Prometheus",
    type: "monitoring",
    namespace: "monitoring",
    pod: "prometheus",
    image: /^prometheus$/,
  },
  {
    name: "Grafana",
    type: "monitoring",
    namespace: "monitoring",
    pod: "grafana",
    image: /^grafana(-oss|-enterprise)?$/,
  },
  {
    name: "cert-manager",
    type: "cert-management",
    namespace: "cert-manager",
    pod: "cert-manager",
    image: /^cert-manager(-controller)?$/,
  },
  {
    name: "ingress-nginx",
    type: "ingress",
    namespace: "ingress-nginx",
    pod: "ingress-nginx-controller",
    image: /^controller(-chroot)?$/,
  },
  {
    name: "external-secrets",
    type: "secrets",
    namespace: "external-secrets",
    pod: "external-secrets",
    image: /^external-secrets$/,
  },
  { name: "Istio", type: "service-mesh", namespace: "istio-system", pod: "istiod", image: /^pilot$/ },
  {
    name: "CloudNativePG",
    type: "database",
    namespace: "cnpg-system",
    pod: "cnpg-cloudnative-pg",
    image: /^cloudnative-pg$/,
  },
  {
    name: "OpenObserve",
    type: "monitoring",
    namespace: "openobserve",
    pod: "openobserve",
    image: /^openobserve(-enterprise)?$/,
  },
];

/** Pods that are named after an add-on and are not it. Asked only when no pod has the add-on's own image. */
const COMPANION =
  /exporter|operator|adapter|pushgateway|alertmanager|kube-state-metrics|prometheus-grafana|renderer|agent|collector|redis|dex|nats|postgres|webhook|cainjector/;

/** `pods` are those of the add-on's namespace, or null if they could not be listed. */
export function judgeAddon(known: Known, pods: readonly Pod[] | null): Addon {
  const { name, type, namespace } = known;
  if (!pods) return { name, type, installed: null, version: null, namespace, healthy: null };
  const named = pods.filter((pod) => pod.metadata.name.includes(known.pod) && !isOneOff(pod));
  const own = ownContainers(known, named);
  const running = own.filter(
    ({ pod }) => pod.status.phase === "Running" && stateOf(pod) !== "CrashLoopBackOff",
  );
  // Replicas share a container's name. One that runs is enough, so an evicted pod or a rollout is no fault.
  const healthy = own.length > 0 && own.every((part) => running.some(({ name }) => name === part.name));
  const image = (running[0] ?? own[0])?.image ?? "";
  return { name, type, installed: named.length > 0, version: parseImage(image).tag, namespace, healthy };
}

const isOneOff = (pod: Pod): boolean => pod.status.phase === "Succeeded" || isOwnedBy(pod, "Job");

function ownContainers(known: Known, pods: readonly Pod[]): { pod: Pod; name: string; image: string }[] {
  const recognised = pods.flatMap((pod) =>
    pod.spec.containers
      .filter(({ image }) => known.image.test(parseImage(image).name))
      .map((container) => ({ pod, ...container })),
  );
  if (recognised.length > 0) return recognised;
  return pods
    .filter(({ metadata }) => !COMPANION.test(metadata.name))
    .flatMap((pod) => pod.spec.containers.slice(0, 1).map((container) => ({ pod, ...container })));
}

/** Neither a registry's port nor a digest is a tag. */
export function parseImage(reference: string): { name: string; tag: string | null } {
  const [withoutDigest = ""] = reference.split("@");
  const [name = "", tag = null] = withoutDigest.slice(withoutDigest.lastIndexOf("/") + 1).split(":");
  return { name, tag };
}
