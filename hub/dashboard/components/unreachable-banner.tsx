import type { VNode } from "preact";
import { useUnreachableSince } from "../hooks/use-unreachable.ts";
import { Icon } from "./icon.tsx";

export function UnreachableBanner(): VNode | null {
  const since = useUnreachableSince();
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
