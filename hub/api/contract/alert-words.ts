// Apart from the schemas, so that the CLI and the dashboard can use these without loading zod.

export const ALERT_STATES = ["firing", "resolved"] as const;
export type AlertState = (typeof ALERT_STATES)[number];

export const NOTIFIER_KINDS = ["webhook", "ntfy", "email"] as const;
export type NotifierKind = (typeof NOTIFIER_KINDS)[number];

export const WEEKDAYS = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"] as const;
export type Weekday = (typeof WEEKDAYS)[number];

export const OFFLINE = "offline";
export const ANY_CODE = "*";

export const thresholdText = (code: string, threshold: number): string =>
  `${threshold} ${code === "overheating" ? "°C" : "%"}`;
