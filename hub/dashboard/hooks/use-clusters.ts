import type { Cluster } from "../../api/contract/clusters.ts";
import { SLOW_POLL_MS, useList } from "./use-resource.ts";

/** Names and summaries. Empty until they have loaded. */
export function useClusters(): Cluster[] {
  return useList<Cluster>("/clusters", {}, SLOW_POLL_MS).value?.data ?? [];
}
