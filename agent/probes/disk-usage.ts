import { type StatsFs, statfsSync } from "node:fs";

/** Null on failure, and before Node 18.15, which has no `statfs`. */
export function filesystemStats(path: string): StatsFs | null {
  try {
    return statfsSync(path);
  } catch {
    return null;
  }
}

/** The "Used" and "Size" of `df`. */
export function diskUsage(path: string): { used: number; total: number } | null {
  const stats = filesystemStats(path);
  if (!stats?.blocks) return null;
  return { used: (stats.blocks - stats.bfree) * stats.bsize, total: stats.blocks * stats.bsize };
}
