import type { VNode } from "preact";
import { EmptyState } from "../components/empty-state.tsx";
import { PageHeader } from "../components/page-header.tsx";

export function NotFoundPage({ reason }: { reason: string }): VNode {
  return (
    <>
      <PageHeader title="Not available" />
      <EmptyState title={reason}>
        <a href="/">Go to the node list</a>
      </EmptyState>
    </>
  );
}
