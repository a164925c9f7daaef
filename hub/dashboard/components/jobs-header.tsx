import type { ComponentChildren, VNode } from "preact";
import { PageHeader } from "./page-header.tsx";
import { Tabs } from "./tabs.tsx";

const TABS: Record<string, string> = {
  "/jobs": "History",
  "/schedules": "Schedules",
  "/templates": "Templates",
};

export function JobsHeader({ title, children }: { title: string; children?: ComponentChildren }): VNode {
  return (
    <>
      <Tabs label="Jobs" tabs={TABS} />
      <PageHeader title={title}>{children}</PageHeader>
    </>
  );
}
