import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { nodeObject } from "../../../support/kubernetes-objects.ts";
import { type Api, join } from "./api.ts";
import { type Config, readConfig } from "./config.ts";
import { serve } from "./server.ts";

// Stands in for the k3s program. It holds its caller to k3s's documentation, and runs no container.

/** Set as it is bundled. */
declare const K3S_VERSION: string;

// What a pod leaves when k3s stops: processes and a mounted volume.
const LEAVE_A_POD = `
  [ ! -e /run/k3s ] || exit 0
  mkdir -p /run/k3s /var/lib/rancher/k3s/data/1/bin "/var/lib/kubelet/pods/1/a volume" /srv/volume
  echo precious > /srv/volume/file
  mount --bind /srv/volume "/var/lib/kubelet/pods/1/a volume"
  cp /usr/bin/timeout /var/lib/rancher/k3s/data/1/bin/containerd-shim
  /var/lib/rancher/k3s/data/1/bin/containerd-shim 1h sleep 3599 &`;

async function register(api: Api, config: Config, role: string): Promise<void> {
  const name = config["node-name"];
  const labels = {
    ...Object.fromEntries(config["node-label"].map((label) => label.split("="))),
    ...(role === "server" && { "node-role.kubernetes.io/control-plane": "true" }),
  };
  const node = nodeObject(name, { labels, spec: { providerID: `k3s://${name}` }, version: K3S_VERSION });
  const status = { ...node.status, addresses: [{ type: "InternalIP", address: config["node-ip"] }] };
  // Labels count only at registration.
  if (!(await api("PATCH", `/api/v1/nodes/${name}/status`, { status })))
    await api("POST", "/api/v1/nodes", { ...node, status });
}

/** A kubelet confirms that an evicted pod has stopped. */
async function finishEvictions(api: Api, name: string): Promise<void> {
  type Pods = { items: { metadata: { name: string; namespace: string; deletionTimestamp?: string } }[] };
  const pods = await api<Pods>("GET", `/api/v1/pods?fieldSelector=spec.nodeName=${name}`);
  for (const { metadata } of pods?.items ?? []) {
    const path = `/api/v1/namespaces/${metadata.namespace}/pods/${metadata.name}`;
    if (metadata.deletionTimestamp) await api("DELETE", path, { gracePeriodSeconds: 0 });
  }
}

async function main([role, ...flags]: string[]): Promise<void> {
  if ((role !== "server" && role !== "agent") || flags.length > 0) throw new Error("Usage: k3s server|agent");
  if (!/^memory\s.*\s1$/m.test(readFileSync("/board/proc/cgroups", "utf8")))
    throw new Error("Failed to find memory cgroup.");
  const config = readConfig(role);
  const api = role === "server" ? await serve(config) : await join(config.server ?? "", config, role);
  await register(api, config, role);
  execFileSync("sh", ["-ec", LEAVE_A_POD], { stdio: "ignore" });
  execFileSync("systemd-notify", ["--ready"]);
  for (;;) {
    await sleep(500);
    await finishEvictions(api, config["node-name"]).catch(() => {});
  }
}

void main(process.argv.slice(2));
