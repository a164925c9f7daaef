import type { VNode } from "preact";

// Drawn here, since a Pi's own browser often has no emoji font.
const PATHS = {
  controller: "M4 4h16v7H4zM4 13h16v7H4zM7.5 7.5h.01M7.5 16.5h.01M12 7.5h5M12 16.5h5",
  agent: "M6 6h12v12H6zM10 10h4v4h-4zM9 3v3M15 3v3M9 18v3M15 18v3M3 9h3M3 15h3M18 9h3M18 15h3",
  found: "M12 21s-7-6-7-11a7 7 0 0 1 14 0c0 5-7 11-7 11zM14 10a2 2 0 1 1-4 0 2 2 0 0 1 4 0",
  manual: "M4 20l1-5L16 4l4 4L9 19zM13.5 6.5l4 4",
  warning: "M12 4l9.5 16h-19zM12 10v4M12 17h.01",
  key: "M12 15a4.5 4.5 0 1 1-9 0 4.5 4.5 0 0 1 9 0M11 12l8-8M16 7l3 3",
  swap: "M4 8h15l-4-4M20 16H5l4 4",
  check: "M21 12a9 9 0 1 1-18 0 9 9 0 0 1 18 0M8 12.5l3 3 5-6",
  plus: "M12 5v14M5 12h14",
  terminal: "M5 7l5 5-5 5M12 18h7",
  search: "M17 10.5a6.5 6.5 0 1 1-13 0 6.5 6.5 0 0 1 13 0M15.5 15.5L20 20",
  user: "M16 8a4 4 0 1 1-8 0 4 4 0 0 1 8 0M4 21c1-8 15-8 16 0",
};
export type IconName = keyof typeof PATHS;

export function Icon({ name }: { name: IconName }): VNode {
  return (
    <svg class="icon" viewBox="0 0 24 24" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  );
}
