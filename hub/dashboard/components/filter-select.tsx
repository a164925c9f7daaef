import type { VNode } from "preact";

interface Props {
  label: string;
  value: string | undefined;
  options: Record<string, string>;
  onChange(value: string): void;
}

export function FilterSelect({ label, value = "", options, onChange }: Props): VNode {
  return (
    <label class={value ? "filter applied" : "filter"}>
      <span>{label}</span>
      <select
        aria-label={`Filter by ${label}`}
        value={value}
        onChange={(event) => onChange(event.currentTarget.value)}
      >
        <option value="">All</option>
        {Object.entries(options).map(([option, text]) => (
          <option key={option} value={option}>
            {text}
          </option>
        ))}
      </select>
    </label>
  );
}
