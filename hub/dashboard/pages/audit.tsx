import type { VNode } from "preact";
import type { AuditEntry } from "../../api/contract/access.ts";
import { AdminHeader } from "../components/admin-header.tsx";
import { EmptyState } from "../components/empty-state.tsx";
import { type Columns, PagedTable } from "../components/table.tsx";
import { usePagedList } from "../hooks/use-resource.ts";

const COLUMNS: Columns<AuditEntry> = {
  Time: ({ time }) => <time dateTime={time}>{new Date(time).toLocaleString()}</time>,
  Who: ({ actor }) => actor,
  Action: ({ action }) => <span class="badge">{action}</span>,
  Target: ({ target }) => target,
  Details: ({ details }) => (
    <code class="muted">
      {Object.entries(details)
        .map(([key, value]) => `${key}=${JSON.stringify(value)}`)
        .join(" ")}
    </code>
  ),
};

export function AuditPage(): VNode {
  const list = usePagedList<AuditEntry>("/audit");
  return (
    <>
      <AdminHeader />
      <PagedTable columns={COLUMNS} list={list} empty={<EmptyState title="Nothing has been changed yet" />} />
    </>
  );
}
