import type { VNode } from "preact";
import type { JoinToken } from "../../api/contract/access.ts";
import { AdminHeader } from "../components/admin-header.tsx";
import { EmptyState } from "../components/empty-state.tsx";
import { TagLinks } from "../components/node-badges.tsx";
import { RelativeTime } from "../components/relative-time.tsx";
import { type Columns, PagedTable } from "../components/table.tsx";
import { AddPiDialog } from "../dialogs/add-pi.tsx";
import { DeleteDialog } from "../dialogs/delete.tsx";
import { formatActor, formatCount } from "../format.ts";
import { useDialog } from "../hooks/use-dialog.ts";
import { usePagedList } from "../hooks/use-resource.ts";
import { TYPE_LABELS } from "../labels.ts";

export function JoinTokensPage(): VNode {
  const list = usePagedList<JoinToken>("/join-tokens");
  const [dialog, open] = useDialog();
  const revoke = ({ id }: JoinToken): void =>
    open((close) => (
      <DeleteDialog verb="Revoke" subject={`join token ${id}`} path={`/join-tokens/${id}`} onClose={close}>
        Pis that have joined with it stay. Any that comes with it later waits for approval.
      </DeleteDialog>
    ));
  const columns: Columns<JoinToken> = {
    Token: ({ id }) => <strong>#{id}</strong>,
    For: ({ node_type }) => TYPE_LABELS[node_type],
    Tags: ({ tags }) => <TagLinks tags={tags} />,
    Used: ({ uses, max_uses }) => `${formatCount(uses)} of ${max_uses ? formatCount(max_uses) : "unlimited"}`,
    By: ({ created_by }) => formatActor(created_by),
    Expires: ({ expires_at }) => <RelativeTime time={expires_at} />,
    Actions: (token) => (
      <button type="button" class="small" onClick={() => revoke(token)}>
        Revoke
      </button>
    ),
  };
  const empty = (
    <EmptyState title="No join tokens">
      <p>A Pi that brings a join token needs no approval.</p>
    </EmptyState>
  );
  return (
    <>
      <AdminHeader>
        <button
          type="button"
          class="primary"
          onClick={() => open((close) => <AddPiDialog onClose={close} />)}
        >
          New join token
        </button>
      </AdminHeader>
      <PagedTable columns={columns} list={list} empty={empty} />
      {dialog}
    </>
  );
}
