import type { ComponentChildren, VNode } from "preact";
import { type Closable, FormDialog } from "../components/dialog.tsx";
import { useHub } from "../hooks/use-hub.ts";

interface Props extends Closable {
  verb: string;
  subject: string;
  path: string;
  /** What follows from it. */
  children: ComponentChildren;
}

export function DeleteDialog({ verb, subject, path, onClose, children }: Props): VNode {
  const hub = useHub();
  return (
    <FormDialog
      title={`${verb} ${subject}?`}
      submitLabel={verb}
      danger
      onSubmit={() => hub.write("DELETE", path)}
      onClose={onClose}
    >
      <p>{children}</p>
    </FormDialog>
  );
}
