import type { ComponentChildren, VNode } from "preact";
import { useEffect } from "preact/hooks";

export function useTitle(title: string): void {
  useEffect(() => {
    document.title = `${title} · Pi Fleet`;
  }, [title]);
}

interface Props {
  title: string;
  /** Shown beside the title. */
  detail?: ComponentChildren;
  /** The page's actions. */
  children?: ComponentChildren;
}

export function PageHeader({ title, detail, children }: Props): VNode {
  useTitle(title);
  return (
    <div class="page-header">
      <h1>{title}</h1>
      {detail}
      <div class="actions">{children}</div>
    </div>
  );
}
