import type { ComponentType, VNode } from "preact";
import { useState } from "preact/hooks";
import { useSignalEffect } from "../hooks/use-signal-effect.ts";
import { Notice } from "./notice.tsx";

/** A component in a chunk of its own, which is fetched when it is first shown. */
export function lazy<Props extends object>(
  load: () => Promise<ComponentType<Props>>,
): (props: Props) => VNode {
  return (props) => {
    const [{ Content, hasFailed }, setState] = useState<{ Content?: ComponentType<Props>; hasFailed?: true }>(
      {},
    );
    useSignalEffect(() => {
      load().then(
        (Content) => setState({ Content }),
        () => setState({ hasFailed: true }),
      );
    }, []);
    // An updated hub no longer has the chunks that this page knows.
    if (hasFailed)
      return <Notice tone="bad">This part of the dashboard did not load. Reload the page.</Notice>;
    return Content ? <Content {...props} /> : <p class="loading">Loading…</p>;
  };
}
