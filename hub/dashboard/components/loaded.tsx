import type { ComponentChildren } from "preact";
import type { Resource } from "../hooks/use-resource.ts";
import { Message } from "./message.tsx";
import { Notice } from "./notice.tsx";

interface Props<Value> {
  resource: Resource<Value>;
  children: (value: Value) => ComponentChildren;
}

/** A refusal replaces the content. An absent hub does not: it has a banner of its own. */
export function Loaded<Value>({ resource: { value, error }, children }: Props<Value>): ComponentChildren {
  if (error?.status)
    return (
      <Notice tone="bad">
        <Message text={error.message} />
      </Notice>
    );
  return value === undefined ? <p class="loading">Loading…</p> : children(value);
}
