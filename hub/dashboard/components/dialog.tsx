import type { ComponentChildren, VNode } from "preact";
import { useId, useLayoutEffect, useRef } from "preact/hooks";
import { Form, type FormProps } from "./form.tsx";

export interface Closable {
  onClose(): void;
}

interface Props extends Closable {
  title: string;
  children: ComponentChildren;
}

/** Open for as long as it is rendered. */
export function Dialog({ title, onClose, children }: Props): VNode {
  const dialog = useRef<HTMLDialogElement>(null);
  const titleId = useId();
  useLayoutEffect(() => {
    const opener = document.activeElement;
    const element = dialog.current;
    element?.showModal();
    element?.addEventListener("close", onClose);
    return () => {
      element?.removeEventListener("close", onClose);
      element?.close();
      if (opener instanceof HTMLElement) opener.focus();
    };
  }, []);
  return (
    <dialog ref={dialog} aria-labelledby={titleId}>
      <h2 class="dialog-title" id={titleId}>
        {title}
      </h2>
      {children}
    </dialog>
  );
}

/** Closes once its submission has succeeded. */
export function FormDialog({ title, onClose, onSubmit, ...form }: Props & FormProps): VNode {
  return (
    <Dialog title={title} onClose={onClose}>
      <Form {...form} onCancel={onClose} onSubmit={(values) => onSubmit(values).then(onClose)} />
    </Dialog>
  );
}

/** Shows the outcome of a form, until the user has taken what they need from it. */
export function OutcomeDialog({ title, onClose, children }: Props): VNode {
  return (
    <Dialog title={title} onClose={onClose}>
      <div class="stack">
        {children}
        <div class="form-actions">
          <button type="button" class="primary" onClick={onClose}>
            Done
          </button>
        </div>
      </div>
    </Dialog>
  );
}
