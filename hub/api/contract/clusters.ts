import * as z from "zod";
import { Id, IdParams, item, list, PageQuery, type Route, Time } from "./route.ts";

export const Condition = z.object({
  type: z.string(),
  status: z.enum(["True", "False", "Unknown"]),
  reason: z.string(),
  message: z.string(),
  lastTransitionTime: Time,
  observedGeneration: z.int(),
});
export type Condition = z.infer<typeof Condition>;

/** Kubernetes quantities. */
const Resources = z.object({ cpu: z.string(), memory: z.string() });

export const Cluster = z.object({
  id: Id,
  name: z.string(),
  generation: z.int(),
  created_at: Time,
  spec: z.object({ runtime: z.literal("none") }),
  status: z.object({
    phase: z.enum(["Discovering", "Ready", "Degraded"]),
    conditions: z.array(Condition),
    lastReadyTime: Time.nullable(),
    nodes: z.array(
      z.object({
        name: z.string(),
        role: z.enum(["control-plane", "worker"]),
        ready: z.boolean(),
        capacity: Resources,
        allocatable: Resources,
      }),
    ),
    resourceSummary: z.object({
      nodeCount: z.int(),
      readyNodes: z.int(),
      totalCPU: z.string(),
      totalMemory: z.string(),
      allocatableCPU: z.string(),
      allocatableMemory: z.string(),
    }),
  }),
});
export type Cluster = z.infer<typeof Cluster>;

const ViewQuery = z.strictObject({
  nodes: z.stringbool().default(true).describe("False leaves `status.nodes` empty, for a small answer."),
});

export const clusterRoutes = {
  list: {
    method: "GET",
    path: "/clusters",
    summary: "List clusters",
    access: "viewer",
    query: PageQuery.extend(ViewQuery.shape),
    response: list(Cluster),
  },
  get: {
    method: "GET",
    path: "/clusters/:id",
    summary: "Read a cluster by id or name",
    access: "viewer",
    params: IdParams.extend({ id: z.string() }),
    query: ViewQuery,
    response: item(Cluster),
  },
} as const satisfies Record<string, Route>;
