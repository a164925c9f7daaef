import type { VNode } from "preact";

/** The hub's words, with what they put in backquotes set as code. */
export function Message({ text }: { text: string }): VNode {
  return (
    <>{text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? <code key={index}>{part}</code> : part))}</>
  );
}
