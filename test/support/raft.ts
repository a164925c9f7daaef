import { expect, vi } from "vitest";
import type { RaftMember, RaftStatus } from "../../hub/api/contract/raft.ts";
import type { Hub } from "./programs.ts";

const PATIENCE = { timeout: 90_000, interval: 100 };

export const raftStatus = (hub: Hub): Promise<RaftStatus> => hub.api.data("GET", "/raft/status");
export const raftMembers = (hub: Hub): Promise<RaftMember[]> => hub.api.list("/raft/members");

export async function pairingCode(hub: Hub): Promise<string> {
  return (await hub.api.data<{ pairing_code: string }>("POST", "/raft/pairing-code")).pairing_code;
}

/** The same hub, with a client that has the key and the token of another's fleet. */
export const asMemberOf = (cluster: Hub, hub: Hub): Hub => ({
  ...hub,
  api: cluster.api.with({ url: hub.url }),
});

export async function addMember(cluster: Hub, hub: Hub): Promise<Hub> {
  const body = { address: hub.url, pairing_code: await pairingCode(hub) };
  await cluster.api.data("POST", "/raft/members", body);
  return asMemberOf(cluster, hub);
}

export function waitForStatus(hub: Hub, fields: Partial<RaftStatus>): Promise<void> {
  return vi.waitFor(async () => expect(await raftStatus(hub)).toMatchObject(fields), PATIENCE);
}

/** Waits until these hubs are healthy and agree on a leader among them, and returns that one. */
export function settledLeader(hubs: Hub[]): Promise<Hub> {
  return vi.waitFor(async () => {
    const statuses = await Promise.all(hubs.map(raftStatus));
    const index = statuses.findIndex((status) => status.is_leader);
    const leader = hubs[index];
    if (!leader) throw new Error("None of the hubs leads.");
    for (const status of statuses) expect(status.leader).toBe(statuses[index]?.node_id);
    const healthy = (await raftMembers(leader)).filter((member) => member.healthy);
    expect(healthy.map(({ node_id }) => node_id)).toEqual(
      expect.arrayContaining(statuses.map(({ node_id }) => node_id)),
    );
    return leader;
  }, PATIENCE);
}
