import type { ComponentChildren, VNode } from "preact";
import { useAction } from "../hooks/use-action.ts";
import { Message } from "./message.tsx";
import { Notice } from "./notice.tsx";

export interface FormValues {
  text(name: string): string;
  /** Undefined when left empty. */
  number(name: string): number | undefined;
  checked(name: string): boolean;
}

export interface FormProps {
  submitLabel: string;
  /** Its failure is shown in the form. */
  onSubmit(values: FormValues): Promise<unknown>;
  onCancel?: () => void;
  cancelLabel?: string;
  danger?: boolean;
  children: ComponentChildren;
}

export function Form(props: FormProps): VNode {
  const { submitLabel, onSubmit, onCancel, cancelLabel = "Cancel", danger, children } = props;
  const { busy, error, run } = useAction();

  function submit(event: Event & { currentTarget: HTMLFormElement }): void {
    event.preventDefault();
    const data = new FormData(event.currentTarget);
    const text = (name: string): string => String(data.get(name) ?? "");
    const number = (name: string): number | undefined => (text(name) ? Number(text(name)) : undefined);
    void run(() => onSubmit({ text, number, checked: (name) => data.has(name) }));
  }

  return (
    <form onSubmit={submit}>
      {children}
      {error && (
        <Notice tone="bad">
          <Message text={error} />
        </Notice>
      )}
      <div class="form-actions">
        {onCancel && (
          <button type="button" onClick={onCancel}>
            {cancelLabel}
          </button>
        )}
        <button type="submit" class={danger ? "danger" : "primary"} aria-busy={busy}>
          {submitLabel}
        </button>
      </div>
    </form>
  );
}
