import type { VNode } from "preact";
import type { ApiToken } from "../../api/contract/access.ts";
import { AdminHeader } from "../components/admin-header.tsx";
import { EmptyState } from "../components/empty-state.tsx";
import { RelativeTime } from "../components/relative-time.tsx";
import { type Columns, PagedTable } from "../components/table.tsx";
import { ApiTokenDialog } from "../dialogs/api-token.tsx";
import { DeleteDialog } from "../dialogs/delete.tsx";
import { formatActor } from "../format.ts";
import { useDialog } from "../hooks/use-dialog.ts";
import { usePagedList } from "../hooks/use-resource.ts";
import { ROLE_LABELS } from "../labels.ts";

export function ApiTokensPage(): VNode {
  const list = usePagedList<ApiToken>("/api-tokens");
  const [dialog, open] = useDialog();
  const revoke = ({ id, name }: ApiToken): void =>
    open((close) => (
      <DeleteDialog verb="Revoke" subject={name} path={`/api-tokens/${id}`} onClose={close}>
        Whatever uses this token stops working at once.
      </DeleteDialog>
    ));
  const columns: Columns<ApiToken> = {
    Name: ({ name }) => <strong>{name}</strong>,
    Role: ({ role }) => ROLE_LABELS[role],
    By: ({ created_by }) => formatActor(created_by),
    Created: ({ created_at }) => <RelativeTime time={created_at} />,
    Expires: ({ expires_at }) => (expires_at ? <RelativeTime time={expires_at} /> : "Never"),
    Actions: (token) => (
      <button type="button" class="small" onClick={() => revoke(token)}>
        Revoke
      </button>
    ),
  };
  const empty = (
    <EmptyState title="No API tokens">
      <p>Make one for each script or Prometheus server that calls the hub.</p>
    </EmptyState>
  );
  return (
    <>
      <AdminHeader>
        <button
          type="button"
          class="primary"
          onClick={() => open((close) => <ApiTokenDialog onClose={close} />)}
        >
          New API token
        </button>
      </AdminHeader>
      <PagedTable columns={columns} list={list} empty={empty} />
      {dialog}
    </>
  );
}
