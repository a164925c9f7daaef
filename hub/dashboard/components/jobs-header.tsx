import type { ComponentChildren, VNode } from "preact";
import { useLocation } from "../hooks/use-location.tsx";
import { PageHeader } from "./page-header.tsx";

const TABS: Record<string, string> = {
  "/jobs": "History",
  "/schedules": "Schedules",
  "/templates": "Templates",
};

export function JobsHeader({ title, children }: { title: string; children?: ComponentChildren }): VNode {
  const { path } = useLocation();
  return (
    <>
      <nav class="tabs" aria-label="Jobs">
        {Object.entries(TABS).map(([href, label]) => (
          <a key={href} href={href} aria-current={href === path ? "page" : undefined}>
            {label}
          </a>
        ))}
      </nav>
      <PageHeader title={title}>{children}</PageHeader>
    </>
  );
}
