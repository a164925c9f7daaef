import type { VNode } from "preact";
import { formatRelative } from "../format.ts";
import { useHub } from "../hooks/use-hub.ts";

export function RelativeTime({ time }: { time: string }): VNode {
  return (
    <time dateTime={time} title={new Date(time).toLocaleString()}>
      {formatRelative(time, useHub().now())}
    </time>
  );
}
