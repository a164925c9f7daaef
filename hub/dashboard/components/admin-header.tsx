import type { ComponentChildren, VNode } from "preact";
import { useLocation } from "../hooks/use-location.tsx";
import { PageHeader } from "./page-header.tsx";
import { Tabs } from "./tabs.tsx";

const TABS: Record<string, string> = {
  "/admin/users": "Users",
  "/admin/api-tokens": "API tokens",
  "/admin/join-tokens": "Join tokens",
  "/admin/audit": "Audit log",
  "/admin/backup": "Backup",
};

export function AdminHeader({ children }: { children?: ComponentChildren }): VNode {
  const { path } = useLocation();
  return (
    <>
      <Tabs label="Admin" tabs={TABS} />
      <PageHeader title={TABS[path] ?? "Admin"}>{children}</PageHeader>
    </>
  );
}
