import { type ComponentChildren, Fragment, type VNode } from "preact";

/** Names and values. What is unknown is left out. */
export function Facts({ facts }: { facts: Record<string, ComponentChildren> }): VNode {
  const known = Object.entries(facts).filter(([, value]) => value);
  if (known.length === 0) return <p class="muted">Nothing is known yet.</p>;
  return (
    <dl class="facts">
      {known.map(([name, value]) => (
        <Fragment key={name}>
          <dt>{name}</dt>
          <dd>{value}</dd>
        </Fragment>
      ))}
    </dl>
  );
}
