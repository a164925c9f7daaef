import type { VNode } from "preact";
import { useState } from "preact/hooks";

export type OpenDialog = (build: (close: () => void) => VNode) => void;

/** A dialog is built once, so what the user confirms is what they were shown, whatever changes behind it. */
export function useDialog(): [VNode | null, OpenDialog] {
  const [dialog, setDialog] = useState<VNode | null>(null);
  return [dialog, (build) => setDialog(build(() => setDialog(null)))];
}
