import type { ResultStatus } from "../../api/contract/jobs.ts";
import type { Step, TargetStatus } from "../../api/contract/templates.ts";
import { isPowerKind } from "../kinds.ts";
import type { VersionRecord } from "./records.ts";

/** The steps, then the check and the undo step if there are any. */
export interface Stage {
  step: Step;
  label: string;
  isUndo: boolean;
}

/** The latest stage that a node was given. */
export interface Position {
  stage: number;
  jobId: number;
  /** Null while its job is at it. */
  ended: ResultStatus | null;
  /** In the undo stage, the position that led there. */
  failure?: Position;
}

export interface Verdict {
  status: Exclude<TargetStatus, "queued" | "running">;
  message: string | null;
  undone?: boolean;
  left_by_halt?: true;
}

export function stagesOf({ steps, check, undo }: VersionRecord): Stage[] {
  const stage = (step: Step, title: string): Stage => ({
    step,
    label: `${title} (${step.name ?? step.kind})`,
    isUndo: step === undo,
  });
  return [
    ...steps.map((step, index) => stage(step, `Step ${index + 1}`)),
    ...(check ? [stage(check, "The check")] : []),
    ...(undo ? [stage(undo, "The undo step")] : []),
  ];
}

export const pushedFileOf = ({ kind, params }: Step): number | null =>
  kind === "file" && params.action === "push" ? params.file_id : null;

const WORDS: Partial<Record<ResultStatus, string>> = {
  timed_out: "timed out",
  interrupted: "was interrupted",
  cancelled: "was cancelled",
  skipped: "was skipped",
  expired: "did not start in time",
};

export function describe(stages: readonly Stage[], { stage, ended }: Position): string {
  return `${stages[stage]?.label} ${ended ? (WORDS[ended] ?? ended) : "is running"}.`;
}

/** For a node whose stage has ended: the stage that it takes next, or how the run ends there. */
export function nextMove(stages: readonly Stage[], position: Position): number | Verdict {
  const { stage, ended, failure } = position;
  // A power job skips an offline node, or one that a restarted hub had not reached. It has not run.
  if (ended === "skipped" && isPowerKind(stages[stage]?.step.kind ?? "")) return stage;
  const message = describe(stages, position);
  if (failure)
    return {
      status: "failed",
      message: `${describe(stages, failure)} ${message}`,
      undone: ended === "succeeded",
    };
  if (ended === "succeeded")
    return stages[stage + 1]?.isUndo === false ? stage + 1 : { status: "succeeded", message: null };
  if (ended === "cancelled") return { status: "cancelled", message };
  if (stage === 0 && (ended === "expired" || ended === "skipped")) return { status: ended, message };
  return stages.at(-1)?.isUndo ? stages.length - 1 : { status: "failed", message };
}
