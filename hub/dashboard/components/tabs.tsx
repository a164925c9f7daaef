import type { VNode } from "preact";
import { useLocation } from "../hooks/use-location.tsx";

/** `tabs` maps each path to its label. */
export function Tabs({ label, tabs }: { label: string; tabs: Record<string, string> }): VNode {
  const { path } = useLocation();
  return (
    <nav class="tabs" aria-label={label}>
      {Object.entries(tabs).map(([href, text]) => (
        <a key={href} href={href} aria-current={href === path ? "page" : undefined}>
          {text}
        </a>
      ))}
    </nav>
  );
}
