import { expect, test } from "vitest";
import { NewCluster } from "../../../hub/api/contract/clusters.ts";
import { nextRestMs } from "../../../hub/clusters/reconciler.ts";
import { ADMIN } from "../../support/job-bench.ts";
import { ClusterBench, PI3, PI4 } from "./bench.ts";

test("a pool that lists its members says why each one is missing", async () => {
  const rig = await ClusterBench.start();
  await rig.addPi("taken", PI4);
  await rig.addPi("stranger", { approved: false });
  await rig.addPi("old", PI3);
  await rig.addPi("bare", PI4);
  await rig.addPi("good", { ...PI4, tags: ["ssd"] });
  await rig.create({ nodes: [{ name: "own", members: ["taken"] }] }, "lab");
  const members = ["Good", "tpyo", "taken", "stranger", "old", "bare"];
  const { status } = await rig.create({
    nodes: [{ name: "all", instanceType: "pi4", tags: ["ssd"], members }],
  });
  expect(status.pools[0]?.skipped.map(({ name, reason }) => `${name} ${reason}`)).toEqual([
    "tpyo is the name of no node",
    "taken is in the pool own of lab",
    "stranger runs no approved agent",
    "old is no pi4",
    "bare lacks the tag ssd",
  ]);

  const nodes = ["one", "two"].map((name) => ({ name, members: ["old"] }));
  const { warnings } = await rig.clusters.dryRun(ADMIN, NewCluster.parse({ name: "twice", spec: { nodes } }));
  expect(warnings).toEqual(["two has 0 of 1 Pi (skipped: old goes to another pool)"]);
});

test("the pods of a cluster whose API has never answered are unknown, not zero", async () => {
  const discover = () => Promise.reject(new Error("forbidden"));
  const rig = await ClusterBench.start({
    kubernetes: { checkKubeconfig: async () => {}, workloads: async () => [], discover },
  });
  const { status } = await rig.create({ runtime: "kubernetes", kubeconfig: "hush" });
  expect(status).toMatchObject({ phase: "Discovering", resourceSummary: { runningPods: null } });
});

test("a ready cluster settles at two passes a minute, and one that waits is looked at more often", () => {
  const settled = (isReady: boolean): number =>
    Array.from({ length: 20 }).reduce<number>((restMs) => nextRestMs(restMs, isReady), 500);
  expect([settled(true), settled(false)]).toEqual([30_000, 15_000]);
  expect(nextRestMs(2000, false)).toBeLessThan(nextRestMs(2000, true));
});
