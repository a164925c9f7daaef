import { useState } from "preact/hooks";
import { useHub } from "./use-hub.ts";
import { useSignalEffect } from "./use-signal-effect.ts";

/** Null while the hub answers. */
export function useUnreachableSince(): Date | null {
  const hub = useHub();
  const [since, setSince] = useState(hub.unreachableSince);
  useSignalEffect((signal) => hub.on("reachability", () => setSince(hub.unreachableSince), signal), [hub]);
  return since;
}
