import { lazy } from "../components/lazy.tsx";

export const ClustersPage = lazy(async () => (await import("./clusters-page.tsx")).ClustersPage);
export const ClusterPage = lazy(async () => (await import("./cluster-page.tsx")).ClusterPage);
export const AssignDialog = lazy(async () => (await import("./assign-dialog.tsx")).AssignDialog);
export const Workloads = lazy(async () => (await import("./workloads.tsx")).Workloads);
