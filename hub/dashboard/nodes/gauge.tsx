import type { VNode } from "preact";

// A Pi begins to throttle at 80 °C.
const SCALES = {
  percent: { unit: "%", warn: 75, bad: 90 },
  celsius: { unit: " °C", warn: 70, bad: 80 },
};

interface Props {
  label: string;
  value: number | undefined;
  scale?: keyof typeof SCALES;
}

export function Gauge({ label, value, scale = "percent" }: Props): VNode {
  if (value === undefined) return <span class="absent">–</span>;
  const { unit, warn, bad } = SCALES[scale];
  return (
    <span class={`gauge ${value >= bad ? "bad" : value >= warn ? "warn" : "good"}`}>
      <span>{`${Math.round(value)}${unit}`}</span>
      <meter aria-label={label} min={0} max={100} value={value} />
    </span>
  );
}
