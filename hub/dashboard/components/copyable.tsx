import type { VNode } from "preact";
import { useRef, useState } from "preact/hooks";

export function Copyable({ text }: { text: string }): VNode {
  const code = useRef<HTMLElement>(null);
  const [label, setLabel] = useState("Copy");

  async function copy(): Promise<void> {
    try {
      await navigator.clipboard.writeText(text);
      setLabel("Copied");
    } catch {
      // There is no clipboard over plain HTTP, or without permission.
      if (code.current) getSelection()?.selectAllChildren(code.current);
      setLabel("Press Ctrl+C");
    }
  }

  return (
    <div class="copyable">
      <code ref={code}>{text}</code>
      <button type="button" class="copy" aria-live="polite" onClick={copy} onBlur={() => setLabel("Copy")}>
        {label}
      </button>
    </div>
  );
}
