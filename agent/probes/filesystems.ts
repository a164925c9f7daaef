import { type Health, MAX_LISTED } from "../../shared/protocol/health.ts";
import { diskUsage } from "./disk-usage.ts";
import { asLabel } from "./label.ts";
import { type Mount, parseMounts } from "./mounts.ts";

/** Asking a network or FUSE filesystem for its size can hang. */
const LOCAL_TYPES = /^(ext[234]|btrfs|xfs|f2fs|vfat|exfat|ntfs3)$/;

export function filesystemReadings(mountinfo: string): Pick<Health, "other_disks" | "read_only_mounts"> {
  const mounts = parseMounts(mountinfo);
  if (mounts.length === 0) return {};
  const local = oneForEachDevice(
    mounts.filter(({ type, options }) => LOCAL_TYPES.test(type) && options[0] === "rw"),
  );
  // After an error the kernel marks the filesystem, and leaves the mount as it was asked for.
  const hasStopped = ({ options }: Mount): boolean =>
    options.includes("ro") || options.includes("emergency_ro");
  const others = local.flatMap(({ mountPoint }) => {
    const usage = mountPoint === "/" ? null : diskUsage(mountPoint);
    return usage
      ? { mount: asLabel(mountPoint), used_percent: Math.floor((100 * usage.used) / usage.total) }
      : [];
  });
  return {
    other_disks: others.sort((a, b) => b.used_percent - a.used_percent).slice(0, MAX_LISTED),
    read_only_mounts: local
      .filter(hasStopped)
      .slice(0, MAX_LISTED)
      .map(({ mountPoint }) => asLabel(mountPoint)),
  };
}

/** Bind mounts show a device again. Its shortest path names it. */
function oneForEachDevice(mounts: Mount[]): Mount[] {
  const longestFirst = mounts.sort((a, b) => b.mountPoint.length - a.mountPoint.length);
  return [...new Map(longestFirst.map((mount) => [mount.source, mount])).values()];
}
