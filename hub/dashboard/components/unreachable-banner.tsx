import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { useHub } from "../hooks/use-hub.ts";
import { useSignalEffect } from "../hooks/use-signal-effect.ts";
import { Icon } from "./icon.tsx";

export function UnreachableBanner(): VNode | null {
  const hub = useHub();
  const [since, setSince] = useState(hub.unreachableSince);
  useSignalEffect((signal) => hub.on("reachability", () => setSince(hub.unreachableSince), signal), [hub]);
  if (!since) return null;
  return (
    <div class="unreachable" role="alert">
      <Icon name="warning" />
      <span>
        <strong>The hub is unreachable</strong> since {since.toLocaleTimeString()}. What you see may be out of
        date. Retrying…
      </span>
    </div>
  );
}
